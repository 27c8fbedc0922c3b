/* Time, in microseconds. */
#pragma once

#include <stdint.h>
#include <sys/time.h>
#include <time.h>

#define MILLISECOND ((uint64_t)1000)
#define SECOND (1000 * MILLISECOND)
#define NEVER UINT64_MAX

/* Reads a clock that only goes forward. */
static inline uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec / 1000;
}

/* Converts one of the kernel's spans of time. */
static inline uint64_t clock_of_timeval(struct timeval time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec;
}

/* Compares two file times, as strcmp does strings. */
static inline int clock_compare(struct timespec a, struct timespec b)
{
	if (a.tv_sec != b.tv_sec)
		return a.tv_sec > b.tv_sec ? 1 : -1;
	return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}
