/* Small macros that every module uses. */
#pragma once

#include <sys/param.h> /* MIN and MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Walks a fixed array; item points at each element in turn. */
#define for_each_of(item, array) \
	for (__typeof__(&(array)[0]) item = (array); item < (array) + COUNT_OF(array); item++)

#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))
#define UNUSED __attribute__((unused))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
