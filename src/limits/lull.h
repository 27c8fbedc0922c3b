/*
 * Tells cheaply that no thread of a jail has run. One that does not run can neither take memory nor
 * start another, so the last reading then still stands. The scheduler counts each time that it
 * gives a thread a CPU, however briefly, which the CPU time in clock ticks would not show.
 */
#pragma once

#include "limits/census.h"

/* Each costs a descriptor. With more, a reading is hardly slower. */
#define LULL_THREADS_MAX 32

/* Starts out as { 0 }. */
struct lull {
	size_t count;
	struct lull_thread {
		int schedstat;
		uint64_t run_time, turns;
	} threads[LULL_THREADS_MAX];
};

/* Notes where the threads of these processes stand, unless one is running or there are too many. */
void lull_begin(struct lull *lull, int proc, const struct census *census);

/* Ends the lull unless this census, taken after its beginning, shows no thread that it lacks. */
void lull_confirm(struct lull *lull, const struct census *census);

/* Tells whether there is a lull, and ends it if one of its threads has run. */
bool lull_holds(struct lull *lull);

/* Ends the lull, if there is one. */
void lull_end(struct lull *lull);
