#include "supervisor/standby.h"

#include "base/fd.h"
#include "policy/syscalls.h"

/* So that the work does not compete with the caller, who has just been answered. */
#define ORDER_DELAY MILLISECOND

/* It and its keeper count as two processes. */
#define PIDS_MIN 32

/* What it calls under the command's filter, before execve. */
static const char *const calls[] = { "recvmsg", "read",  "write", "brk",  "mmap",
	                             "munmap",  "chdir", "fcntl", "dup2", "dup3" };

void standby_schedule(struct standby *standby, const struct policy *policy)
{
	if (standby->id != 0 || policy->limits.pids.number < PIDS_MIN)
		return;
	for_each_of(name, calls)
		if (!syscalls_decide(&policy->syscalls, syscalls_by_name(*name)).allowed)
			return;
	standby->due = clock_now() + ORDER_DELAY;
}

void standby_order(struct standby *standby, const struct jail *jail, uint32_t id)
{
	const char *placeholder[] = { "", NULL };
	struct start start = { .tree = TREE_KEPT,
		               .standby = true,
		               .program = "",
		               .folder = "",
		               .argv = { placeholder, 1, 0 },
		               .fd_count = 1 };
	struct error unused;
	int ends[2];

	standby_release(standby);
	if (message_channel(ends, &unused) < 0)
		return;
	*standby = (struct standby){ id, ends[0], -1, NEVER };
	start.fds[0].fd = ends[1];
	if (start_send(jail->channel, id, &start, &unused) < 0)
		standby_release(standby);
	fd_close(&ends[1]);
}

void standby_hear(struct standby *standby, struct message *message)
{
	if (message->head.type == MESSAGE_LAUNCHED)
		standby->listener = message_take_fd(message, 0);
	else
		standby_release(standby);
}

bool standby_use(struct standby *standby, const struct start *start, uint32_t *id, int *listener)
{
	struct error unused;
	bool used;

	/* A terminal must be set up by the keeper, before the command's process exists. */
	if (standby->listener < 0 || start->terminal.wanted)
		return false;
	used = start_send(standby->channel, standby->id, start, &unused) == 0;
	if (used) {
		*id = standby->id;
		*listener = take_fd(&standby->listener);
	}
	standby_release(standby);
	return used;
}

void standby_release(struct standby *standby)
{
	fd_close(&standby->channel);
	fd_close(&standby->listener);
	*standby = STANDBY_NONE;
}
