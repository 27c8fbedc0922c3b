#include "confine/loopback.h"

#include <libmnl/libmnl.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "base/fd.h"

#define LOOPBACK_INDEX 1
#define PACKET_MAX 1024

/* Sends one request and reads its acknowledgement. */
static int request(const struct nlmsghdr *header)
{
	auto_close int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	_Alignas(struct nlmsghdr) char reply[PACKET_MAX];
	ssize_t length;

	if (fd < 0 || send(fd, header, header->nlmsg_len, 0) < 0)
		return -1;
	length = recv(fd, reply, sizeof(reply), 0);
	return length < 0 || mnl_cb_run(reply, (size_t)length, 0, 0, NULL, NULL) < 0 ? -1 : 0;
}

int loopback_up(struct error *err)
{
	_Alignas(struct nlmsghdr) char packet[PACKET_MAX];
	struct nlmsghdr *header = mnl_nlmsg_put_header(packet);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(header, sizeof(*link));

	header->nlmsg_type = RTM_NEWLINK;
	header->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	*link = (struct ifinfomsg){ .ifi_index = LOOPBACK_INDEX,
		                    .ifi_flags = IFF_UP,
		                    .ifi_change = IFF_UP };
	if (request(header) < 0)
		return fail_errno(err, "cannot configure lo");
	/* A container's /proc/sys is read-only; low ports then stay closed. */
	if (file_put(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") < 0 &&
	    errno != EROFS)
		return fail_errno(err, "cannot open the low ports");
	return 0;
}
