/* A profile means the same however it was saved, and a bad one is refused at its line. */
#include "policy/catalog.h"
#include "policy/print.h"
#include "unit.h"

#define CLEAN "[filesystem]\nread = a, b c\ntmp_size = 1G\n"
#define MEANING "read=a|read=b c|tmp_size=1G"

static const char *meaning(struct arena *arena, const char *bytes, size_t length)
{
	struct assignments assignments = { 0 };
	struct strings lines = { 0 };
	struct error err;

	expect(profile_parse(arena, "test.ini", bytes, length, &assignments, &err) == 0, "<%s>: %s",
	       bytes, err.cause);
	for_each(assignment, &assignments)
		vector_push(
		        arena, &lines,
		        text_format(arena, "%s=%s", assignment->setting->key, assignment->text));
	return text_join(arena, &lines, "|");
}

TEST(profile_spellings_mean_the_same)
{
	static const char *const spellings[] = {
		CLEAN,
		("\ufeff" CLEAN),
		(CLEAN "\x1a"),
		"[filesystem]\r\nread = a, b c\r\ntmp_size = 1G\r\n",
		"[filesystem]\rread = a, b c\rtmp_size = 1G",
		"[ FileSystem ]\nREAD=a,b c\nTmp-Size=1G",
		"[filesystem]\nread: a, b c\ntmp_size: 1G",
		"  [filesystem]\n\tread = a, b c\n\t\ttmp_size = 1G",
		"# a\n[filesystem] ; b\n\nread = a, b c # c\n; d\ntmp_size = 1G;e",
		"[filesystem]\nread = 'a', \"b c\"\ntmp_size = \"1G\"",
		"[filesystem]\nread = a\nread = b c\n[limits]\n[filesystem]\ntmp_size = 1G",
		"[filesystem]\nread =\n  a\n  # comment\n\n  b c\ntmp_size = 1G",
		"[filesystem]\nread = a,\nb c,\ntmp_size = 1G",
		"[filesystem]\nread = a \\\nb c\ntmp_size = 1G",
		"[filesystem]\nread\u00a0=\u00a0a, b c\ntmp_size = 1G",
	};

	for_each_of(text, spellings)
		expect_text(*text, meaning(arena, *text, strlen(*text)), MEANING);
}

TEST(profile_in_utf16_means_the_same)
{
	for (int big_endian = 0; big_endian <= 1; big_endian++) {
		struct buffer wide = buffer_new(arena);

		buffer_add(&wide, big_endian ? "\xfe\xff" : "\xff\xfe", 2);
		for (const char *at = CLEAN; *at; at++)
			buffer_add(&wide, (char[]){ 0, *at, 0 } + !big_endian, 2);
		expect_text("with a mark", meaning(arena, wide.data, wide.length), MEANING);
		expect_text("without", meaning(arena, wide.data + 2, wide.length - 2), MEANING);
	}
}

TEST(profile_lines_may_have_any_length)
{
	for (int digits = 1; digits < 1000; digits++) {
		const char *text = text_format(arena, "[env]\nset = A=%0*d\nallow = B", digits, 0);

		expect_text(text, meaning(arena, text, strlen(text)),
		            text_format(arena, "set=A=%0*d|allow=B", digits, 0));
	}
}

TEST(profile_is_refused_at_its_line)
{
	static const struct {
		const char *bytes;
		size_t length;
		const char *complaint;
	} rows[] = {
		{ BYTES("[limts]"), "test.ini:1: unknown section [limts]" },
		{ BYTES("[limits]\r\n\r\nmemroy = 1G"), "test.ini:3: unknown key \"memroy\"" },
		{ BYTES("[limits]\nmemroy = 1G"), "did you mean \"memory\"?" },
		{ BYTES("[env]\nallow-read = a"), "did you mean \"read\" in [filesystem]?" },
		{ BYTES("memory = 1G"), "test.ini:1: the key \"memory\" comes before any section" },
		{ BYTES("[limits"), "test.ini:1: cannot read" },
		{ BYTES("[limits                                                  x]"),
		  "test.ini:1: cannot read" },
		{ BYTES("[limits] memory = 1G"), "test.ini:1: cannot read" },
		{ BYTES("[limits]\nstrict\npids = 1"), "test.ini:2: cannot read" },
		{ BYTES("[env]\nallow = A\nB"), "test.ini:3: cannot read" },
		{ BYTES("[env]\nallow = A,\n  'B"), "test.ini:3: the quote ' is not closed" },
		{ BYTES("[env]\n\0"), "not a text file" },
		{ BYTES("\xff\xfe["), "not a text file" },
	};

	for_each_of(row, rows) {
		struct assignments assignments = { 0 };
		struct error err;

		expect_error(row->bytes,
		             profile_parse(arena, "test.ini", row->bytes, row->length, &assignments,
		                           &err),
		             &err, row->complaint);
	}
}

TEST(profile_that_is_printed_gives_the_same_policy)
{
	for (const struct builtin_profile *profile = builtin_profiles; profile->name; profile++) {
		struct policy first = unit_policy(arena, profile->text);
		const char *printed = print_as_profile(arena, &first);
		struct policy second = unit_policy(arena, printed);

		expect_text(profile->name, print_as_profile(arena, &second), printed);
	}
}
