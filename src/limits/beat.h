/*
 * Times the periodic checks. Waking up with cold caches costs more than a check does, so those of
 * one jail, and of all the jails on a host, fall on common beats of the clock.
 */
#pragma once

#include "base/clock.h"

#define BEAT_SLOWEST (500 * MILLISECOND)
#define BEAT_FASTEST (BEAT_SLOWEST / 16)

/* Returns when to check next, so that no more than wait passes. */
static inline uint64_t beat_within(uint64_t now, uint64_t wait)
{
	uint64_t latest = now + wait;

	for (uint64_t beat = BEAT_SLOWEST; beat >= BEAT_FASTEST; beat /= 2)
		if (beat <= wait)
			return latest - latest % beat;
	return latest;
}
