/*
 * One turn of an event loop. Each turn, every part says anew what it waits for, so there are no
 * registrations to go stale.
 */
#pragma once

#include <poll.h>

#include "base/clock.h"
#include "base/vector.h"

/* NULL where it is enough that the turn ends. */
typedef void loop_handler(void *context);

/* Starts out as { 0 }. */
struct loop {
	struct arena arena;
	struct {
		vector_of(struct pollfd);
	} polled;
	struct {
		vector_of(struct loop_wait);
	} waits;
};

/*
 * Calls handler this turn if *fd is ready for events, or hung up. A negative *fd is ignored, and
 * so is one that an earlier handler has closed.
 */
void loop_on_fd(struct loop *loop, const int *fd, short events, loop_handler *handler,
                void *context);

/* Calls handler this turn if the clock reaches deadline. */
void loop_on_time(struct loop *loop, uint64_t deadline, loop_handler *handler, void *context);

/* Waits for the first event, calls the handlers that are due in order, and forgets them all. */
int loop_turn(struct loop *loop);
