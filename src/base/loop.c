#include "base/loop.h"

#include <errno.h>

#include "base/macros.h"

struct loop_wait {
	const int *fd; /* NULL for a deadline */
	uint64_t deadline;
	loop_handler *handler;
	void *context;
};

void loop_on_fd(struct loop *loop, const int *fd, short events, loop_handler *handler,
                void *context)
{
	if (*fd < 0)
		return;
	vector_push(&loop->arena, &loop->polled, { .fd = *fd, .events = events });
	vector_push(&loop->arena, &loop->waits, { fd, NEVER, handler, context });
}

void loop_on_time(struct loop *loop, uint64_t deadline, loop_handler *handler, void *context)
{
	if (deadline == NEVER)
		return;
	vector_push(&loop->arena, &loop->polled, { .fd = -1 });
	vector_push(&loop->arena, &loop->waits, { NULL, deadline, handler, context });
}

static int wait_for_events(struct loop *loop)
{
	uint64_t now = clock_now();
	uint64_t deadline = NEVER;
	uint64_t left;
	struct timespec timeout;

	for_each(wait, &loop->waits)
		deadline = MIN(deadline, wait->deadline);
	left = deadline > now ? deadline - now : 0;
	timeout = (struct timespec){ (time_t)(left / SECOND), (long)(left % SECOND * 1000) };
	if (ppoll(loop->polled.items, loop->polled.count, deadline == NEVER ? NULL : &timeout,
	          NULL) < 0)
		return errno == EINTR ? 0 : -1;
	return 0;
}

int loop_turn(struct loop *loop)
{
	int result = wait_for_events(loop);
	uint64_t now = clock_now();

	for (size_t i = 0; result == 0 && i < loop->waits.count; i++) {
		const struct loop_wait *wait = &loop->waits.items[i];
		const struct pollfd *polled = &loop->polled.items[i];

		if (wait->handler &&
		    (wait->fd ? polled->revents && *wait->fd == polled->fd : now >= wait->deadline))
			wait->handler(wait->context);
	}
	loop->waits.count = 0;
	loop->polled.count = 0;
	return result;
}
