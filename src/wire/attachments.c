#include "wire/attachments.h"

#include <errno.h>
#include <string.h>

int attachments_put(struct msghdr *packet, union attachments *room, const int *fds, size_t count)
{
	struct cmsghdr *rights = &room->alignment;
	size_t size = count * sizeof(int);

	if (count > MESSAGE_FDS_MAX) {
		errno = EMFILE;
		return -1;
	}
	if (count == 0)
		return 0;
	packet->msg_control = room->bytes;
	packet->msg_controllen = CMSG_SPACE(size);
	rights->cmsg_len = CMSG_LEN(size);
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), fds, size);
	return 0;
}

size_t attachments_take(struct msghdr *packet, int *fds)
{
	struct cmsghdr *rights = CMSG_FIRSTHDR(packet);
	size_t size;

	/* Credentials come first where the socket, or its listener, has SO_PASSCRED. */
	while (rights && (rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS))
		rights = CMSG_NXTHDR(packet, rights);
	if (!rights)
		return 0;
	size = rights->cmsg_len - CMSG_LEN(0);
	memcpy(fds, CMSG_DATA(rights), size);
	return size / sizeof(int);
}
