#include "confine/netlink.h"

#include <errno.h>

#include "base/fd.h"

static char *end_of(struct netlink_batch *batch)
{
	return batch->last ? mnl_nlmsg_get_payload_tail(batch->last) : batch->bytes;
}

struct nlmsghdr *netlink_add(struct netlink_batch *batch, int type, int flags, const void *header,
                             size_t size)
{
	batch->last = mnl_nlmsg_put_header(end_of(batch));
	batch->last->nlmsg_type = (uint16_t)type;
	batch->last->nlmsg_flags = (uint16_t)(NLM_F_REQUEST | flags);
	memcpy(mnl_nlmsg_put_extra_header(batch->last, size), header, size);
	return batch->last;
}

int netlink_send(struct netlink_batch *batch, int protocol)
{
	auto_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);
	_Alignas(struct nlmsghdr) char reply[2 * sizeof(batch->bytes)];
	ssize_t length;

	if (fd < 0 || send(fd, batch->bytes, (size_t)(end_of(batch) - batch->bytes), 0) < 0)
		return -1;
	/* The kernel acts during the send, and replies only to refuse. */
	length = recv(fd, reply, sizeof(reply), MSG_DONTWAIT);
	if (length < 0 ? errno != EAGAIN : mnl_cb_run(reply, (size_t)length, 0, 0, NULL, NULL) < 0)
		return -1;
	return take_fd(&fd);
}
