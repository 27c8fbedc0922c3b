/* Descriptors that travel with a message on a Unix socket. */
#pragma once

#include <sys/socket.h>

#define MESSAGE_FDS_MAX 128

union attachments {
	struct cmsghdr alignment;
	char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

/* Attaches the descriptors to a packet that is to be sent. Sets errno if there are too many. */
int attachments_put(struct msghdr *packet, union attachments *room, const int *fds, size_t count);

/* Copies out those of a packet that was received, and returns their number. */
size_t attachments_take(struct msghdr *packet, int *fds);
