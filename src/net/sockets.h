/* TCP sockets by address and port. None blocks. On failure each returns -1 and sets errno. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>

#include "policy/address.h"

/* Makes a socket of the family that the address needs. */
int sockets_new(const struct in6_addr *address);

/* Opens a listener. */
int sockets_listen(const struct in6_addr *address, unsigned port);

/* Starts to connect. The socket polls as writable once that has succeeded or failed. */
int sockets_connect(int fd, const struct in6_addr *address, unsigned port);

/* Reads the address and the port out of a socket address. Returns false for another family. */
bool sockets_decode(const struct sockaddr *from, struct in6_addr *address, unsigned *port);

/* Finds what the client of an accepted connection dialled, before any redirection. */
int sockets_dialled(int fd, struct in6_addr *address, unsigned *port);

/* Prepares a socket for relaying: small writes go at once, and a dead peer is noticed. */
void sockets_tune(int fd);

/* Makes close send a reset, unless that would lose data that is still to be sent. */
void sockets_abort_on_close(int fd);
