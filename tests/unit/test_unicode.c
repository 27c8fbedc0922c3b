/* Text of unknown origin. */
#include "base/unicode.h"

#include "base/json.h"
#include "unit.h"

#define BAD "\ufffd"

TEST(unicode_is_made_printable)
{
	static const struct {
		const char *bytes;
		size_t length;
		const char *keep, *printable;
	} rows[] = {
		{ BYTES("a \u00e9\u20ac\U0001f600"), "", "a \u00e9\u20ac\U0001f600" },
		{ BYTES("\x1b[2J\x7f"), "", "\\x1b[2J\\x7f" },
		{ BYTES("\n\t\0"), "\n", "\n\\x09\\x00" },
		{ BYTES("\xc2\x9b"), "", "\\xc2\\x9b" },
		{ BYTES("\u2028"), "", "\\xe2\\x80\\xa8" },
		{ BYTES("\u202ex\u202c"), "", "\\xe2\\x80\\xaex\\xe2\\x80\\xac" },
		{ BYTES("\xff"), "", "\\xff" },
		{ "\u20ac", 2, "", "\\xe2\\x82" },
	};

	for_each_of(row, rows)
		expect_text(row->printable,
		            unicode_printable(arena, row->bytes, row->length, row->keep),
		            row->printable);
}

TEST(unicode_is_made_valid)
{
	static const struct {
		const char *what, *text, *valid;
	} rows[] = {
		{ "controls", "\x1b\n", "\x1b\n" },
		{ "the last character", "\xf4\x8f\xbf\xbf", "\xf4\x8f\xbf\xbf" },
		{ "beyond it", "\xf4\x90\x80\x80", BAD BAD BAD BAD },
		{ "Latin-1", "caf\xe9!", "caf" BAD "!" },
		{ "an overlong slash", "\xc0\xaf", BAD BAD },
		{ "a surrogate", "\xed\xa0\x80", BAD BAD BAD },
		{ "half a character", "\xe2\x82", BAD BAD },
	};

	for_each_of(row, rows)
		expect_text(row->what, unicode_valid(arena, row->text), row->valid);
}

static bool jansson_accepts(const char *text)
{
	json_t *string = json_string(text);
	bool accepted = string != NULL;

	json_decref(string);
	return accepted;
}

TEST(unicode_agrees_with_jansson_on_what_is_valid)
{
	static const char edges[] =
	        "a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5";
	uint64_t seed = 1;

	for (int round = 0; round < 50000; round++) {
		char text[6] = "";
		const char *valid;

		for (size_t i = 0; i < sizeof(text) - 1; i++)
			text[i] = unit_pick(&seed, edges);
		valid = unicode_valid(arena, text);
		expect(jansson_accepts(valid) && jansson_accepts(text) == text_equal(valid, text),
		       "they differ on <%s>", unicode_printable(arena, text, strlen(text), ""));
	}
}
