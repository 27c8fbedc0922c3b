/* The jail's name server. It answers from the rules alone, and forwards no query. */
#pragma once

#include "base/error.h"
#include "policy/host.h"

/* Gives the name an address, or returns false if it is refused. */
typedef bool stub_resolver(void *context, const struct host *host, struct in_addr *address);

/* Opens its socket. Called by init, in the jail's network namespace. */
int stub_open(struct error *err);

/* Answers one query. */
void stub_serve(int socket, stub_resolver *resolve, void *context);
