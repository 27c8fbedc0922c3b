/* The host that a client's first bytes name, however they are cut up or spelled. */
#include "net/sniff.h"
#include "unit.h"

static const char *sniffed(struct arena *arena, const char *bytes, size_t length)
{
	static const char *const results[] = {
		[SNIFF_MORE] = "(more)",
		[SNIFF_NO_NAME] = "(none)",
		[SNIFF_MALFORMED] = "(malformed)",
	};
	struct host host;
	enum sniff_result result = sniff_host((const unsigned char *)bytes, length, &host);

	return result == SNIFF_NAME ? text_copy(arena, host.name) : results[result];
}

static void add_counted(struct buffer *to, size_t width, const char *bytes, size_t length)
{
	while (width-- > 0)
		buffer_add(to, &(unsigned char){ (unsigned char)(length >> 8 * width) }, 1);
	buffer_add(to, bytes, length);
}

/* Returns a ClientHello with these extensions, in records of at most record_size. */
static struct buffer hello(struct arena *arena, const char *extensions, size_t length,
                           size_t record_size)
{
	struct buffer body = buffer_new(arena);
	struct buffer message = buffer_new(arena);
	struct buffer records = buffer_new(arena);

	buffer_format(&body, "\3\3%032d", 0);
	buffer_add(&body, BYTES("\0\0\2\x13\1\1\0"));
	add_counted(&body, 2, extensions, length);
	buffer_add(&message, BYTES("\1"));
	add_counted(&message, 3, body.data, body.length);
	for (size_t at = 0; at < message.length; at += record_size) {
		buffer_add(&records, BYTES("\x16\3\1"));
		add_counted(&records, 2, message.data + at, MIN(record_size, message.length - at));
	}
	return records;
}

#define SERVER_NAME(six_bytes) "\0\0\0\13\0\11\0\0\6" six_bytes
#define VERSIONS "\0\x2b\0\3\2\3\4"

TEST(sniff_reads_a_tls_hello_in_records_of_any_size)
{
	static const struct {
		const char *what, *extensions;
		size_t length;
		const char *wanted;
	} rows[] = {
		{ "a name", BYTES(VERSIONS SERVER_NAME("A.test")), "a.test" },
		{ "no name", BYTES(VERSIONS), "(none)" },
		{ "two names", BYTES(SERVER_NAME("a.test") SERVER_NAME("b.test")), "(malformed)" },
		{ "a NUL", BYTES(SERVER_NAME("a\0test")), "(malformed)" },
		{ "no host", BYTES(SERVER_NAME("a/test")), "(malformed)" },
		{ "an overrun", BYTES(SERVER_NAME("a.test") "\0\1\0\7"), "(malformed)" },
	};
	static const size_t record_sizes[] = { 1, 7, 1000 };

	for_each_of(row, rows) {
		for_each_of(size, record_sizes) {
			struct buffer bytes = hello(arena, row->extensions, row->length, *size);

			expect_text(row->what, sniffed(arena, bytes.data, bytes.length),
			            row->wanted);
			for (size_t length = 1; length < bytes.length; length++)
				expect_text(row->what, sniffed(arena, bytes.data, length),
				            "(more)");
		}
	}
}

TEST(sniff_reads_an_http_request)
{
	static const char *const rows[][2] = {
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test" },
		{ "\r\nGET / HTTP/1.1\nhOsT:A.test.:8080 \n\n", "a.test" },
		{ "GET / HTTP/1.1\r\nHost: [::1]:80\r\n\r\n", "::1" },
		{ "PUT / HTTP/1.1\r\nHost: a.test\r\n\r\nHost: b.test\r\n\r\n", "a.test" },
		{ "GET http://a.test/ HTTP/1.0\r\n\r\n", "a.test" },
		{ "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test\r\n\r\n", "a.test" },
		{ "GET / HTTP/1.0\r\nX-Host: a.test\r\n\r\n", "(none)" },
		{ "SSH-2.0-client\r\n", "(none)" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n", "(more)" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", "(malformed)" },
		{ "GET / HTTP/1.1\r\nHost: a.test\r\n Host : b.test\r\n\r\n", "(malformed)" },
		{ "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n", "(malformed)" },
		{ "GET / HTTP/1.1\r\nHost: b.test@a.test\r\n\r\n", "(malformed)" },
	};

	for_each_of(row, rows)
		expect_text((*row)[0], sniffed(arena, (*row)[0], strlen((*row)[0])), (*row)[1]);
	expect_text("a NUL", sniffed(arena, BYTES("GET / HTTP/1.1\r\n\0Host: a.test\r\n\r\n")),
	            "(malformed)");
}

TEST(sniff_does_not_wait_for_an_endless_greeting)
{
	const char *head = text_format(arena, "GET / HTTP/1.1\r\nA: %0*d", (int)SNIFF_MAX, 0);

	expect_text("below the bound", sniffed(arena, head, SNIFF_MAX - 1), "(more)");
	expect_text("at the bound", sniffed(arena, head, SNIFF_MAX), "(malformed)");
}
