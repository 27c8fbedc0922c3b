#include "net/proxy.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "net/connection.h"
#include "net/proxy_confine.h"
#include "net/stub.h"
#include "wire/message.h"

#define CONNECTIONS_MAX 8192
#define SPARE_DESCRIPTORS 256
#define DESCRIPTORS_EACH 3 /* two sockets, and now and then a pipe */
#define ACCEPTS_AT_ONCE 64
#define EVENTS_AT_ONCE 256
#define TICK_MS 50

/* For what the command sent just before it ended. */
#define CLOSING_TIME (2 * SECOND)

/* A descriptor that stays for the proxy's whole life. */
struct post {
	struct waiter waiter;
	int fd;
	unsigned port; /* inside, for a published listener */
};

static int add_post(struct hub *hub, int fd, void (*wake)(struct hub *hub, struct waiter *waiter),
                    unsigned port)
{
	struct post *post = arena_alloc(&hub->arena, 1, sizeof(*post));

	*post = (struct post){ { wake }, fd, port };
	return hub_watch(hub, fd, EPOLLIN, &post->waiter);
}

static void on_client(struct hub *hub, struct waiter *waiter)
{
	const struct post *listener = (struct post *)waiter;

	for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
		int client = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

		if (client < 0)
			return;
		if (listener->port)
			connection_published(hub, client, listener->port);
		else
			connection_outbound(hub, client);
	}
}

static bool name_address(void *context, const struct host *host, struct in_addr *address)
{
	struct hub *hub = context;
	struct network_target target = { .host = *host };

	if (network_decide(hub->policy, &target).refusal == NETWORK_ALLOWED)
		return names_assign(&hub->names, target.host.name, address);
	hub_tell(hub, EVENT_REFUSED, &target, 0, 0);
	return false;
}

static void on_query(struct hub *hub, struct waiter *waiter)
{
	stub_serve(((struct post *)waiter)->fd, name_address, hub);
}

static void on_answer(struct hub *hub, UNUSED struct waiter *waiter)
{
	resolver_collect(&hub->resolver);
	connection_revisit_all(hub);
}

static void on_init(struct hub *hub, UNUSED struct waiter *waiter)
{
	auto_message struct message message;
	int received = message_receive(hub->init, &message);

	if (received == 0)
		epoll_ctl(hub->epoll, EPOLL_CTL_DEL, hub->init, NULL);
	hub->ordered &= received > 0 && message.head.type != MESSAGE_SOCKETS;
	for (size_t i = 0; received > 0 && i < message.fd_count; i++) {
		int fd = message_take_fd(&message, i);

		if (message.head.type == MESSAGE_SOCKETS)
			vector_push(&hub->arena, &hub->stock, fd);
		else if (message.head.type != MESSAGE_KEEPSAKE)
			add_post(hub, fd, message.head.type == MESSAGE_NAMES ? on_query : on_client,
			         0);
	}
	if (received > 0 && message.fd_count > 0)
		connection_revisit_all(hub);
}

static void on_supervisor(struct hub *hub, UNUSED struct waiter *waiter)
{
	epoll_ctl(hub->epoll, EPOLL_CTL_DEL, hub->supervisor, NULL);
	hub->closing = true;
	connection_revisit_all(hub);
}

static int open_hub(struct hub *hub, const struct proxy_orders *orders)
{
	struct rlimit files;

	hub->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (hub->epoll < 0 || getrlimit(RLIMIT_NOFILE, &files) < 0 ||
	    resolver_open(&hub->resolver) < 0 ||
	    add_post(hub, hub->resolver.answers[0], on_answer, 0) < 0 ||
	    add_post(hub, hub->init, on_init, 0) < 0 ||
	    add_post(hub, hub->supervisor, on_supervisor, 0) < 0)
		return -1;
	hub->connection_limit =
	        MIN(CONNECTIONS_MAX, (files.rlim_cur - MIN(files.rlim_cur / 2, SPARE_DESCRIPTORS)) /
	                                     DESCRIPTORS_EACH);
	for (size_t i = 0; i < hub->policy->publish.count; i++) {
		const struct network_publication *publication =
		        hub->policy->publish.items[i].parsed;

		if (add_post(hub, orders->published[i], on_client, publication->port) < 0)
			return -1;
	}
	return message_send(hub->supervisor, (struct message_head){ .type = MESSAGE_READY }, NULL);
}

/* Returns the number of events, or -1. */
static int turn(struct hub *hub, int timeout)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count = epoll_wait(hub->epoll, events, EVENTS_AT_ONCE, timeout);

	for (int i = 0; i < count; i++) {
		struct waiter *waiter = events[i].data.ptr;

		waiter->wake(hub, waiter);
	}
	if (hub->has_deadlines && clock_now() >= hub->next_tick) {
		hub->next_tick = clock_now() + TICK_MS * MILLISECOND;
		on_answer(hub, NULL);
	}
	connection_free_closed(hub);
	return count < 0 && errno == EINTR ? 0 : count;
}

static void serve(struct hub *hub)
{
	uint64_t deadline;

	while (!hub->closing)
		if (turn(hub, hub->has_deadlines ? TICK_MS : -1) < 0)
			return;
	/* A listener may still be on its way from init, with a connection waiting in it. */
	deadline = clock_now() + CLOSING_TIME;
	while (clock_now() < deadline &&
	       (turn(hub, hub->connections ? TICK_MS : 0) > 0 || hub->connections))
		continue;
}

int proxy_main(const struct proxy_orders *orders)
{
	struct hub hub = {
		.policy = orders->policy,
		.upstream = &orders->upstream,
		.supervisor = orders->supervisor,
		.init = orders->init,
		.spare = FLOW_NO_SPARE,
	};
	struct error err;

	if (proxy_confine(orders, &err) < 0 ||
	    (open_hub(&hub, orders) < 0 && fail_errno(&err, "cannot start the proxy"))) {
		message_send_error(hub.supervisor, 0, &err);
		return EXIT_FAILURE;
	}
	serve(&hub);
	connection_close_all(&hub);
	resolver_close(&hub.resolver);
	return EXIT_SUCCESS;
}
