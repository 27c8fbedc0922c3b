#include "net/resolver.h"

#include <netdb.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "net/sockets.h"

#define LOOKUP_TIME (15 * SECOND)
#define ANSWER_LIFE (30 * SECOND)
#define FAILURE_LIFE (2 * SECOND)

/* Small enough to be written to the pipe in one piece. */
struct answer {
	size_t entry;
	pid_t pid;
	struct addresses addresses;
};

int resolver_open(struct resolver *resolver)
{
	return pipe2(resolver->answers, O_CLOEXEC | O_NONBLOCK);
}

static void look_up(const struct resolver *resolver, size_t entry)
{
	const struct addrinfo wanted = { .ai_socktype = SOCK_STREAM };
	struct answer answer = { .entry = entry, .pid = getpid() };
	struct addresses *addresses = &answer.addresses;
	struct addrinfo *found = NULL;
	int pipe = resolver->answers[1];
	unsigned port;

	/* A copy of a connection's socket would keep it open. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || fd_close_others(&pipe, 1) < 0 ||
	    getaddrinfo(resolver->entries[entry].name, NULL, &wanted, &found) != 0)
		found = NULL;
	for (; found && addresses->count < RESOLVER_ADDRESSES_MAX; found = found->ai_next)
		addresses->count +=
		        sockets_decode(found->ai_addr, &addresses->items[addresses->count], &port);
	fd_write_all(pipe, &answer, sizeof(answer));
}

static void finish(struct resolver_entry *entry, const struct addresses *addresses)
{
	process_signal(entry->pidfd, SIGKILL);
	process_wait(entry->pid);
	fd_close(&entry->pidfd);
	entry->pid = 0;
	entry->addresses = *addresses;
	entry->expires = clock_now() + (addresses->count > 0 ? ANSWER_LIFE : FAILURE_LIFE);
}

const struct addresses *resolver_ask(struct resolver *resolver, const char *name)
{
	struct resolver_entry *spare = NULL;
	uint64_t now = clock_now();
	pid_t pid;

	for_each_of(entry, resolver->entries) {
		if (text_equal(entry->name, name) && (entry->pid > 0 || entry->expires > now))
			return entry->pid > 0 ? NULL : &entry->addresses;
		if (entry->pid == 0 && (!spare || entry->expires < spare->expires))
			spare = entry;
	}
	if (!spare)
		return NULL;
	*spare = (struct resolver_entry){ .pidfd = -1 };
	snprintf(spare->name, sizeof(spare->name), "%s", name);
	/* By pidfd, so that the proxy's filter need not allow kill. */
	pid = (pid_t)syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, NULL, &spare->pidfd, NULL, NULL);
	if (pid == 0) {
		look_up(resolver, (size_t)(spare - resolver->entries));
		_exit(0);
	}
	spare->pid = MAX(pid, 0);
	spare->expires = pid > 0 ? now + LOOKUP_TIME : 0;
	return NULL;
}

void resolver_collect(struct resolver *resolver)
{
	struct answer answer;

	while (read(resolver->answers[0], &answer, sizeof(answer)) == sizeof(answer))
		if (answer.entry < RESOLVER_ENTRIES && answer.pid > 0 &&
		    resolver->entries[answer.entry].pid == answer.pid &&
		    answer.addresses.count <= RESOLVER_ADDRESSES_MAX)
			finish(&resolver->entries[answer.entry], &answer.addresses);
	for_each_of(entry, resolver->entries)
		if (entry->pid > 0 && entry->expires <= clock_now())
			finish(entry, &(struct addresses){ 0 });
}

void resolver_close(struct resolver *resolver)
{
	for_each_of(entry, resolver->entries)
		if (entry->pid > 0)
			finish(entry, &(struct addresses){ 0 });
}
