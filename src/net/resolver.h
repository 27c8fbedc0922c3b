/* Resolves names as the host does. Each look-up is a process, so a slow one stalls nothing. */
#pragma once

#include <sys/types.h>

#include "policy/host.h"

#define RESOLVER_ENTRIES 64
#define RESOLVER_ADDRESSES_MAX 8

/* In the order to try them. None: the name did not resolve. */
struct addresses {
	size_t count;
	struct in6_addr items[RESOLVER_ADDRESSES_MAX];
};

struct resolver {
	int answers[2]; /* a pipe; its first end polls as readable when a look-up has ended */
	struct resolver_entry {
		char name[HOST_NAME_LENGTH_MAX + 1];
		pid_t pid; /* while the look-up runs */
		int pidfd;
		uint64_t expires;
		struct addresses addresses;
	} entries[RESOLVER_ENTRIES];
};

/* Prepares a zeroed resolver. Sets errno on failure. */
int resolver_open(struct resolver *resolver);

/* Returns a recent answer. Otherwise starts a look-up if there is room, and returns NULL. */
const struct addresses *resolver_ask(struct resolver *resolver, const char *name);

/* Takes in the look-ups that have ended, and ends those that have taken too long. */
void resolver_collect(struct resolver *resolver);

/* Ends every look-up. */
void resolver_close(struct resolver *resolver);
