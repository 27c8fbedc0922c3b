/*
 * What the fuzz targets share. A target is NAME.c, seeds in corpus/NAME and a line in
 * tests/programs.am. ./dev fuzz links it with libFuzzer. In make check it is a unit test that
 * replays its seeds.
 */
#pragma once

#undef NDEBUG
#include <assert.h>

#include "base/text.h"

/* An assertion about a step that the target goes on to rely on. */
#define must(condition) \
	do { \
		bool held_ = (condition); \
		assert(held_ &&#condition); \
	} while (0)

/* The bytes are in an allocation of exactly their length, so that ASan sees an overrun. */
typedef void fuzz_target(struct arena *arena, const unsigned char *bytes, size_t length);

/* Runs the target on every prefix of each seed. */
void fuzz_replay(struct arena *arena, const char *name, fuzz_target *target);

#ifdef LIBFUZZER
int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t length);
#define FUZZ_ENTRY(name) \
	int LLVMFuzzerTestOneInput(const unsigned char *bytes, size_t length) \
	{ \
		auto_arena struct arena arena = { 0 }; \
		target(&arena, bytes, length); \
		return 0; \
	}
#else
#include "../unit/unit.h"
#define FUZZ_ENTRY(name) \
	TEST(fuzz_##name) \
	{ \
		fuzz_replay(arena, #name, target); \
	}
#endif

/* Defines the file's target, whose body has `arena`, `bytes` and `length`, and may assert. */
#define FUZZ(name) \
	static fuzz_target target; \
	FUZZ_ENTRY(name) \
	static void target(UNUSED struct arena *arena, const unsigned char *bytes, size_t length)
