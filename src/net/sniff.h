/* Finds the host that a client names in its first bytes: a TLS server name, or HTTP's Host. */
#pragma once

#include "policy/host.h"

/* A greeting that is longer than this counts as malformed. */
#define SNIFF_MAX (64 * KIB)

enum sniff_protocol {
	SNIFF_OTHER,
	SNIFF_TLS,
	SNIFF_HTTP
};

enum sniff_result {
	SNIFF_MORE,      /* the greeting is not complete */
	SNIFF_NO_NAME,   /* it names no host, or is of another protocol */
	SNIFF_NAME,      /* it names one host */
	SNIFF_MALFORMED, /* or names two, so that a server might read it otherwise */
};

/* Guesses the protocol from the first bytes. */
enum sniff_protocol sniff_protocol(const unsigned char *bytes, size_t length);

/* Reads the greeting. Sets host for SNIFF_NAME. */
enum sniff_result sniff_host(const unsigned char *bytes, size_t length, struct host *host);
