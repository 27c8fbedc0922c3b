/* Growing arrays that live in an arena. */
#pragma once

#include "base/arena.h"

/* The members of a vector, as in `struct names { vector_of(const char *); };`. Starts as { 0 }. */
#define vector_of(type) \
	type *items; \
	size_t count; \
	size_t capacity

/* Appends a value. A zeroed item always follows the last, so strings can serve as an argv. */
#define vector_push(arena, vector, ...) \
	do { \
		__typeof__(*(vector)->items) pushed_ = __VA_ARGS__; \
		(vector)->items = vector_reserve(arena, (vector)->items, (vector)->count, \
		                                 &(vector)->capacity, sizeof(*(vector)->items)); \
		(vector)->items[(vector)->count++] = pushed_; \
	} while (0)

/* Walks a vector; item points at each element in turn. Do not push to it meanwhile. */
#define for_each(item, vector) \
	for (__typeof__(*(vector)->items) *item = (vector)->items; \
	     item && item < (vector)->items + (vector)->count; item++)

/* Returns items, moved if need be so that two more fit. For vector_push. */
__attribute__((returns_nonnull)) void *vector_reserve(struct arena *arena, void *items,
                                                      size_t count, size_t *capacity, size_t size);

struct strings {
	vector_of(const char *);
};
