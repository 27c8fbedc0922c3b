#include "net/sniff.h"

#include <ctype.h>
#include <strings.h>

/* RFC 8446, sections 4.1.2 and 5.1, and RFC 6066, section 3. */
#define TLS_FIRST_RECORD_TYPE 20
#define TLS_LAST_RECORD_TYPE 24
#define TLS_HANDSHAKE 22
#define TLS_CLIENT_HELLO 1
#define TLS_VERSION_AND_RANDOM 34
#define TLS_SERVER_NAME 0

/* RFC 9110, section 5.6.2. */
#define HTTP_TOKEN_SYMBOLS "!#$%&'*+-.^_`|~"

/* Reading past the end yields nothing, and is remembered. */
struct cursor {
	const unsigned char *at;
	size_t left;
	bool overrun;
};

struct finding {
	struct host *host;
	enum sniff_result result;
};

static struct cursor take(struct cursor *cursor, size_t length)
{
	struct cursor part = { cursor->at, length, false };

	if (cursor->overrun || length > cursor->left) {
		*cursor = (struct cursor){ cursor->at, 0, true };
		return *cursor;
	}
	cursor->at += length;
	cursor->left -= length;
	return part;
}

static size_t take_number(struct cursor *cursor, size_t width)
{
	struct cursor digits = take(cursor, width);
	size_t number = 0;

	for (size_t i = 0; i < digits.left; i++)
		number = number << 8 | digits.at[i];
	return number;
}

static struct cursor take_counted(struct cursor *cursor, size_t width)
{
	return take(cursor, take_number(cursor, width));
}

/* text is NULL for something that cannot be a name. */
static void found(struct finding *finding, const char *text)
{
	struct error unused;
	struct host host;

	if (finding->result == SNIFF_MALFORMED || !text || host_parse(text, &host, &unused) < 0 ||
	    (finding->result == SNIFF_NAME && !text_equal(host.name, finding->host->name))) {
		finding->result = SNIFF_MALFORMED;
		return;
	}
	*finding->host = host;
	finding->result = SNIFF_NAME;
}

static void read_server_names(struct arena *arena, struct cursor extension, struct finding *finding)
{
	struct cursor names = take_counted(&extension, 2);

	do {
		struct cursor name;

		take(&names, 1);
		name = take_counted(&names, 2);
		found(finding, name.overrun || memchr(name.at, '\0', name.left)
		                       ? NULL
		                       : text_slice(arena, (const char *)name.at, name.left));
	} while (names.left > 0);
}

static enum sniff_result read_hello(struct arena *arena, struct cursor hello, struct host *host)
{
	struct finding finding = { host, SNIFF_NO_NAME };
	struct cursor extensions = { 0 };

	take(&hello, TLS_VERSION_AND_RANDOM);
	take_counted(&hello, 1); /* the session */
	take_counted(&hello, 2); /* the ciphers */
	take_counted(&hello, 1); /* the compression methods */
	if (hello.left > 0)
		extensions = take_counted(&hello, 2);
	while (extensions.left > 0) {
		size_t type = take_number(&extensions, 2);
		struct cursor extension = take_counted(&extensions, 2);

		if (type == TLS_SERVER_NAME)
			read_server_names(arena, extension, &finding);
	}
	return hello.overrun || extensions.overrun ? SNIFF_MALFORMED : finding.result;
}

/* The hello may be cut into any number of records. */
static enum sniff_result sniff_tls(struct arena *arena, struct cursor records, struct host *host)
{
	struct buffer joined = buffer_new(arena);

	while (records.left > 0) {
		struct cursor handshake;
		struct cursor record;
		struct cursor hello;
		size_t type;

		if (take_number(&records, 1) != TLS_HANDSHAKE)
			return SNIFF_MALFORMED;
		take(&records, 2);
		record = take_counted(&records, 2);
		buffer_add(&joined, record.at, record.left);
		handshake = (struct cursor){ (unsigned char *)joined.data, joined.length, false };
		type = take_number(&handshake, 1);
		hello = take_counted(&handshake, 3);
		if (!hello.overrun)
			return type == TLS_CLIENT_HELLO ? read_hello(arena, hello, host)
			                                : SNIFF_MALFORMED;
	}
	return SNIFF_MORE;
}

static void found_authority(struct arena *arena, struct finding *finding, const char *text)
{
	struct host_url url;
	struct error unused;

	found(finding, host_split(arena, text, &url, &unused) < 0 || url.user ? NULL : url.host);
}

static enum sniff_result read_head(struct arena *arena, const struct strings *lines,
                                   struct host *host)
{
	struct strings request = text_split(arena, lines->items[0], " \t");
	struct finding finding = { host, SNIFF_NO_NAME };

	/* A whole URL, or CONNECT's HOST:PORT, overrides the header. */
	if (request.count > 1 && !strchr("/*", request.items[1][0]))
		found_authority(arena, &finding, request.items[1]);
	for (size_t i = 1; i < lines->count; i++) {
		const char *line = text_trim(arena, lines->items[i]);
		const char *colon = strchr(line, ':');

		if (colon &&
		    strcasecmp(text_trim(arena, text_slice(arena, line, (size_t)(colon - line))),
		               "host") == 0)
			found_authority(arena, &finding, text_trim(arena, colon + 1));
	}
	return finding.result;
}

static enum sniff_result sniff_http(struct arena *arena, const unsigned char *bytes, size_t length,
                                    struct host *host)
{
	char *all = text_slice(arena, (const char *)bytes, length);
	char *head = all + strspn(all, "\r\n");
	char *blank = strstr(head, "\n\r\n");
	char *bare_blank = strstr(head, "\n\n");
	size_t first_line = strcspn(head, "\n");
	struct strings lines;

	if (head[first_line] == '\n' && !strcasestr(text_slice(arena, head, first_line), "HTTP/"))
		return SNIFF_NO_NAME;
	if (!blank || (bare_blank && bare_blank < blank))
		blank = bare_blank;
	if (!blank)
		return strlen(all) < length ? SNIFF_MALFORMED : SNIFF_MORE;
	*blank = '\0';
	lines = text_split(arena, head, "\r\n");
	return lines.count > 0 ? read_head(arena, &lines, host) : SNIFF_MALFORMED;
}

enum sniff_protocol sniff_protocol(const unsigned char *bytes, size_t length)
{
	if (length == 0)
		return SNIFF_HTTP;
	/* Some servers pass over a warning that comes before the hello. */
	if (bytes[0] >= TLS_FIRST_RECORD_TYPE && bytes[0] <= TLS_LAST_RECORD_TYPE)
		return SNIFF_TLS;
	/* Servers skip blank lines, and take any token for a method. */
	if (isspace(bytes[0]) || isalnum(bytes[0]) ||
	    (bytes[0] != '\0' && strchr(HTTP_TOKEN_SYMBOLS, bytes[0])))
		return SNIFF_HTTP;
	return SNIFF_OTHER;
}

enum sniff_result sniff_host(const unsigned char *bytes, size_t length, struct host *host)
{
	auto_arena struct arena arena = { 0 };
	enum sniff_protocol protocol = sniff_protocol(bytes, length);
	enum sniff_result result = SNIFF_NO_NAME;

	if (protocol == SNIFF_TLS)
		result = sniff_tls(&arena, (struct cursor){ bytes, length, false }, host);
	else if (protocol == SNIFF_HTTP)
		result = sniff_http(&arena, bytes, length, host);
	return result == SNIFF_MORE && length >= SNIFF_MAX ? SNIFF_MALFORMED : result;
}
