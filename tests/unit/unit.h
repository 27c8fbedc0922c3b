/* What the unit tests share. A file needs only this header and a line in tests/programs.am. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The project has a fail of its own. */
#undef fail

#include "policy/profile.h"

struct unit_test {
	const char *name;
	void (*run)(struct arena *arena);
};

/* Defines a test, whose body has a fresh `arena`. The linker gathers the tests in one section. */
#define TEST(name) \
	static void name(struct arena *arena); \
	static const struct unit_test *const name##_entry \
	        __attribute__((used, section("unit_tests"))) = \
	                &(const struct unit_test){ #name, name }; \
	static void name(UNUSED struct arena *arena)

/* Unless the condition holds, ends the test with a message that tells the rows of a table apart. */
#define expect(condition, ...) \
	do { \
		if (!(condition)) \
			unit_fail(__FILE__, __LINE__, __VA_ARGS__); \
	} while (0)

/* Compares strings, either of which may be NULL. input names the row. */
#define expect_text(input, actual, wanted) \
	unit_expect_text(__FILE__, __LINE__, input, actual, wanted)

/* Expects a result of -1, and a part of the error's cause or remedy. */
#define expect_error(input, result, err, part) \
	unit_expect_error(__FILE__, __LINE__, input, result, err, part)

/* For the macros above. */
PRINTF_LIKE(3) _Noreturn void unit_fail(const char *file, int line, const char *format, ...);
void unit_expect_text(const char *file, int line, const char *input, const char *actual,
                      const char *wanted);
void unit_expect_error(const char *file, int line, const char *input, int result,
                       const struct error *err, const char *part);

/* A string literal and its length, for bytes that may hold a NUL. */
#define BYTES(literal) literal, sizeof(literal) - 1

/* Returns the next number of a sequence that depends only on the first *seed. */
uint64_t unit_random(uint64_t *seed);

/* Picks an element of a fixed array likewise. */
#define unit_pick(seed, array) (array)[unit_random(seed) % COUNT_OF(array)]

/* Returns the default policy with the text of a valid profile applied to it. */
struct policy unit_policy(struct arena *arena, const char *profile);
