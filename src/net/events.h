/* What the proxy tells the supervisor. The supervisor words it, from its own copy of the rules. */
#pragma once

#include "policy/network.h"

enum network_event_kind {
	EVENT_REFUSED,     /* by the rules */
	EVENT_MALFORMED,   /* its TLS hello or HTTP request could not be read */
	EVENT_OVERLOAD,    /* too many connections */
	EVENT_UNREACHABLE, /* allowed, but it did not resolve or answer */
	EVENT_NO_TUNNEL,   /* allowed, but the upstream proxy did not carry it */
	EVENT_CLOSED,      /* it was reached */
};

/* The body of MESSAGE_NETWORK_EVENT. */
struct network_event {
	uint32_t kind;
	char host[HOST_NAME_LENGTH_MAX + 1];
	uint16_t port;
	uint32_t resolved;
	struct in6_addr address;
	uint64_t sent, received;
};
