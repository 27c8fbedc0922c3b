/* Gives each allowed name a made-up address, so that the address dialled says which was meant. */
#pragma once

#include "policy/host.h"

/* Starts out as { 0 }. */
struct names {
	struct arena arena;
	void *tree;
	struct strings by_number;
};

/* Returns the name's address, the same each time. Returns false once there are too many names. */
bool names_assign(struct names *names, const char *name, struct in_addr *address);

/* Returns the name that was given this address, or NULL. */
const char *names_find(const struct names *names, const struct in6_addr *address);
