/* The nearest known word. */
#include "base/spelling.h"
#include "unit.h"

TEST(spelling_finds_the_nearest_word)
{
	static const char *const known[] = { "memory", "cpus", "cpu_time", "timeout", "pids" };
	static const struct {
		const char *typed, *nearest;
	} rows[] = {
		{ "memroy", "memory" }, { "memmory", "memory" }, { "MEMORY", "memory" },
		{ "mem", "memory" },    { "cpu", "cpus" },       { "cputime", "cpu_time" },
		{ "pdis", "pids" },     { "me", NULL },          { "network", NULL },
		{ "", NULL },
	};

	for_each_of(row, rows) {
		struct spelling spelling = { .typed = row->typed };

		for_each_of(word, known)
			spelling_offer(&spelling, *word);
		expect_text(row->typed, spelling.nearest, row->nearest);
	}
}

TEST(spelling_takes_words_of_any_length)
{
	for (int length = 1; length < 200; length++) {
		struct spelling spelling = { .typed = text_format(arena, "%0*d", length, 0) };

		spelling_offer(&spelling, spelling.typed);
		assert_int_equal(spelling.distance, 0);
	}
}

TEST(spelling_suggests_or_falls_back)
{
	struct spelling spelling = { .typed = "rnu" };
	struct error err = { 0 };

	expect_error("nothing offered", spelling_suggest(&spelling, "see --help", &err), &err,
	             "see --help");
	spelling_offer(&spelling, "run");
	expect_error("run offered", spelling_suggest(&spelling, "see --help", &err), &err,
	             "did you mean \"run\"?");
}
