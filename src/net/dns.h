/* The little of DNS that the name stub needs: one question in, one address or none out. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

#define DNS_PACKET_MAX 512
#define DNS_NAME_MAX 253

enum dns_type {
	DNS_A = 1,
	DNS_AAAA = 28
};

struct dns_question {
	char name[DNS_NAME_MAX + 1]; /* in lower case, without a final dot */
	unsigned type;
	size_t end; /* where it ends in the packet */
};

/* Reads a query of one question, whose name has only letters, digits, "-" and "_". */
bool dns_parse(const unsigned char *packet, size_t length, struct dns_question *question);

/*
 * Turns the query into its answer, in place, and returns the new length. A NULL address says that
 * there is no such name. Otherwise a question of type A gets the address, and any other nothing.
 */
size_t dns_answer(unsigned char packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct in_addr *address);

/* Turns a query that cannot be read into "no such name". Returns false if it is no query. */
bool dns_turn_away(unsigned char *packet, size_t length);
