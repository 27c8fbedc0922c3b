#include "base/unicode.h"

/* Decodes one character. Returns its length, or 0 if the bytes are not well-formed UTF-8. */
static size_t decode(const char *text, size_t available, uint32_t *code)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > available)
		return 0;
	*code &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < smallest[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

static bool steers_the_display(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) ||
	       (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

char *unicode_printable(struct arena *arena, const char *text, size_t length, const char *keep)
{
	struct buffer safe = buffer_new(arena);

	for (size_t at = 0; at < length;) {
		uint32_t code;
		size_t size = decode(text + at, length - at, &code);
		bool kept = size == 1 && code != 0 && strchr(keep, (int)code);

		if (size > 0 && (kept || !steers_the_display(code))) {
			buffer_add(&safe, text + at, size);
			at += size;
		} else {
			buffer_format(&safe, "\\x%02x", (unsigned char)text[at++]);
		}
	}
	return safe.data;
}

char *unicode_valid(struct arena *arena, const char *text)
{
	struct buffer valid = buffer_new(arena);
	size_t length = strlen(text);

	for (size_t at = 0; at < length;) {
		uint32_t code;
		size_t size = decode(text + at, length - at, &code);

		if (size > 0)
			buffer_add(&valid, text + at, size);
		else
			buffer_format(&valid, "\ufffd");
		at += MAX(size, 1);
	}
	return valid.data;
}
