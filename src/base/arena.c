#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"

/* Under AddressSanitizer each allocation gets a block of its own, so that overruns are seen. */
#ifdef JAIL_SANITIZED
#define BLOCK_SIZE 0
#else
#define BLOCK_SIZE 16000
#endif

struct arena_block {
	struct arena_block *older;
	size_t used;
	size_t size;
	alignas(max_align_t) unsigned char data[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
	struct arena_block *block = arena->newest;
	size_t start = block ? roundup(block->used, alignof(max_align_t)) : 0;
	size_t needed;

	if (__builtin_mul_overflow(count, size, &needed) || needed > PTRDIFF_MAX / 2)
		abort();
	if (!block || start + needed > block->size) {
		size_t block_size = needed > BLOCK_SIZE ? needed : BLOCK_SIZE;

		block = malloc(sizeof(*block) + block_size);
		if (!block)
			abort();
		*block = (struct arena_block){ .older = arena->newest, .size = block_size };
		arena->newest = block;
		start = 0;
	}
	block->used = start + needed;
	return memset(block->data + start, 0, needed);
}

void arena_release(struct arena *arena)
{
	while (arena->newest) {
		struct arena_block *block = arena->newest;

		arena->newest = block->older;
		free(block);
	}
}
