/* The caller's own HTTPS_PROXY, through which connections leave where one is set. */
#pragma once

#include "policy/network.h"

struct upstream {
	bool present;
	struct host host;
	unsigned port;
	const char *authorization; /* a header line, or "" */
	struct {
		vector_of(struct network_rule);
	} exceptions; /* NO_PROXY */
};

/* Reads the values of HTTPS_PROXY and NO_PROXY, either of which may be NULL. */
int upstream_parse(struct arena *arena, const char *proxy, const char *exceptions,
                   struct upstream *upstream, struct error *err);

/* Tells whether a connection to the target goes through it. */
bool upstream_carries(const struct upstream *upstream, const struct network_target *target);

/* Returns the CONNECT request for the target. */
const char *upstream_request(struct arena *arena, const struct upstream *upstream,
                             const struct network_target *target);

/* Takes the reply off the socket. Returns 1 if the tunnel is open, 0 if more must come, or -1. */
int upstream_take_reply(int fd);
