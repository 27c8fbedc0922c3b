/* The messages between the supervisor, init and the proxy: one packet each, with descriptors
 * attached. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "wire/attachments.h"

enum message_type {
	/* To init. */
	MESSAGE_BUILD = 1,    /* the ids are mapped: build the jail */
	MESSAGE_NETWORK,      /* the network namespace is attached */
	MESSAGE_START,        /* start a command; see wire/start.h */
	MESSAGE_SIGNAL,       /* send the signal in value to a command */
	MESSAGE_SIGNAL_GROUP, /* the same, to its process group */
	MESSAGE_KILL_TREE,    /* of a command, or of the root whose pid is in value */
	MESSAGE_PAUSE,        /* stop (value 1) or continue (value 0) every process */
	MESSAGE_ERRAND,       /* carry out a trapped call; see wire/errand.h */
	MESSAGE_STOP,         /* kill and reap every process, then exit */

	/* From init. */
	MESSAGE_FAILED,      /* the body is a struct error */
	MESSAGE_READY,       /* the jail is built; the descriptors of enum ready_fd are attached */
	MESSAGE_TERMINAL,    /* the master side of a command's terminal is attached */
	MESSAGE_LAUNCHED,    /* execve is next; the seccomp listener is attached, if there is one */
	MESSAGE_EXEC_FAILED, /* value is execve's errno */
	MESSAGE_STARTED,   /* the program runs, unless it failed first; value is its tree's root */
	MESSAGE_SUSPENDED, /* the signal in value has stopped the command */
	MESSAGE_EXITED,    /* value is the command's wait status, and the body a struct usage */
	MESSAGE_TOO_LARGE, /* a folder could not be renamed; the body is its path */
	MESSAGE_NAMES, /* the name stub's socket is attached; this goes to the proxy if there is one
	                */

	/* Between init and the proxy. */
	MESSAGE_LISTENER, /* a listener for outbound connections is attached */
	MESSAGE_KEEPSAKE, /* a descriptor to hold until the end is attached */
	MESSAGE_SOCKETS,  /* asks for, or carries, fresh sockets of the jail's network */

	/* From the proxy, besides MESSAGE_FAILED and MESSAGE_READY. */
	MESSAGE_NETWORK_EVENT, /* see net/events.h */
};

/* In place of a root's pid, for MESSAGE_KILL_TREE. */
#define EVERY_TREE (-1)

/* The supervisor's windows into the jail. */
enum ready_fd {
	READY_ROOT,    /* the jail's root folder */
	READY_PROC,    /* its /proc */
	READY_SCRATCH, /* the file system behind /tmp */
	READY_SYSV,    /* from here on, the tables in /proc/sysvipc, where the kernel has them */
};

struct usage {
	uint64_t cpu_time;
	uint64_t peak_memory; /* of the largest process */
};

struct message_head {
	uint32_t type;
	uint32_t command; /* the supervisor's number for the command concerned */
	int32_t value;
};

struct message {
	struct message_head head;
	size_t length; /* of the body */
	size_t fd_count;
	int fds[MESSAGE_FDS_MAX];
	_Alignas(uint64_t) unsigned char body[8448];
};

/* What goes with a head. Every member may be zero. */
struct message_load {
	const void *body;
	size_t length;
	const int *fds;
	size_t fd_count;
	uint64_t pass; /* lets the send through a seccomp filter; see confine/filter.h */
};

/* Makes a connected pair of sockets for messages. */
int message_channel(int ends[2], struct error *err);

/* Sends a message. load may be NULL. Returns -1 and sets errno on failure. */
int message_send(int channel, struct message_head head, const struct message_load *load);

/* Sends a new descriptor and closes it, or passes on the failure to make it. */
int message_hand_over(int channel, enum message_type type, int fd);

/* Sends err as MESSAGE_FAILED. */
void message_send_error(int channel, uint32_t command, const struct error *err);

/* Receives a message. Returns 1, 0 once the peer has gone, or -1 with errno set. */
int message_receive(int channel, struct message *message);

/* Copies the error out of a MESSAGE_FAILED, whatever the sender put there. Returns -1. */
int message_to_error(const struct message *message, struct error *err);

/* Moves a descriptor out of the message. Returns -1 if there is none at that index. */
int message_take_fd(struct message *message, size_t index);

/* Closes the descriptors that were not taken. */
void message_release(struct message *message);

#define auto_message __attribute__((cleanup(message_release)))
