/* The one parser of hosts: in rules, in look-ups, in Host headers and in TLS server names. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "policy/address.h"

#define HOST_NAME_LENGTH_MAX 253

/* In place of a port. */
#define PORT_UNSTATED 0
#define PORT_ANY 65536

struct host {
	char name[HOST_NAME_LENGTH_MAX +
	          1]; /* lower-case ASCII with no final dot, or the address */
	bool is_address;
	struct in6_addr address;
};

/* The parts of [SCHEME://][USER@]HOST[:PORT][/PATH], none of them checked but the port. */
struct host_url {
	const char *scheme; /* "" if there is none */
	const char *user;   /* NULL if there is none */
	const char *host;   /* without brackets; with the /BITS of a network */
	unsigned port;
	const char *path;
};

/* Reads an ASCII name or an address. A number in any but the standard spelling is refused. */
int host_parse(const char *text, struct host *host, struct error *err);

/* Does the same for text that a person typed, which may be an international name. */
int host_parse_typed(const char *text, struct host *host, struct error *err);

/* Returns the host that is that address. */
struct host host_from_address(const struct in6_addr *address);

/* Splits a URL or a HOST[:PORT]. A known scheme supplies the port. */
int host_split(struct arena *arena, const char *text, struct host_url *url, struct error *err);

/* Reads a port from 1 to 65535. */
int host_parse_port(const char *text, unsigned *port, struct error *err);

/* Writes HOST or HOST:PORT, with brackets around an IPv6 host. */
const char *host_with_port(struct arena *arena, const char *host, unsigned port);
