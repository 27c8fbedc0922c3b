/* Sends a batch of netlink requests, which libmnl builds. */
#pragma once

#include <libmnl/libmnl.h>

/* Starts out as { 0 }. It has room for every batch that jail builds. */
struct netlink_batch {
	_Alignas(struct nlmsghdr) char bytes[4096];
	struct nlmsghdr *last;
};

/* Starts a request with a copy of its family's header. Attributes go on the result. */
struct nlmsghdr *netlink_add(struct netlink_batch *batch, int type, int flags, const void *header,
                             size_t size);

/* Sends the batch on a new socket, which it returns. On failure, errno is the first refusal. */
int netlink_send(struct netlink_batch *batch, int protocol);
