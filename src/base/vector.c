#include "base/vector.h"

#include <string.h>

void *vector_reserve(struct arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
	void *larger;

	if (items && count + 2 <= *capacity)
		return items;
	*capacity = 2 * count + 8;
	larger = arena_alloc(arena, *capacity, size);
	if (items)
		memcpy(larger, items, count * size);
	return larger;
}
