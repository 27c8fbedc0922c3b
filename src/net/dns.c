#include "net/dns.h"

#include <ctype.h>
#include <string.h>

/* RFC 1035, section 4.1. */
#define HEADER_SIZE 12
#define LABEL_MAX 63
#define FLAG_RESPONSE 0x80
#define MASK_OPCODE 0x78
#define FLAG_AUTHORITATIVE 0x04
#define FLAG_RECURSION_DESIRED 0x01
#define FLAG_RECURSION_AVAILABLE 0x80
#define CODE_NO_SUCH_NAME 3

bool dns_parse(const unsigned char *packet, size_t length, struct dns_question *question)
{
	size_t at = HEADER_SIZE;
	size_t used = 0;

	if (length <= HEADER_SIZE || packet[2] & (FLAG_RESPONSE | MASK_OPCODE) || packet[4] != 0 ||
	    packet[5] != 1)
		return false;
	for (size_t label = packet[at++]; label > 0; label = packet[at++]) {
		if (label > LABEL_MAX || at + label >= length ||
		    used + (used > 0) + label > DNS_NAME_MAX)
			return false;
		if (used > 0)
			question->name[used++] = '.';
		for (; label > 0; label--, at++) {
			if (!isalnum(packet[at]) && packet[at] != '-' && packet[at] != '_')
				return false;
			question->name[used++] = (char)tolower(packet[at]);
		}
	}
	if (at + 4 > length)
		return false;
	question->name[used] = '\0';
	question->type = (unsigned)packet[at] << 8 | packet[at + 1];
	question->end = at + 4;
	return true;
}

static void mark_as_answer(unsigned char *packet, bool known)
{
	packet[2] = FLAG_RESPONSE | FLAG_AUTHORITATIVE | (packet[2] & FLAG_RECURSION_DESIRED);
	packet[3] = FLAG_RECURSION_AVAILABLE | (known ? 0 : CODE_NO_SUCH_NAME);
}

bool dns_turn_away(unsigned char *packet, size_t length)
{
	if (length < HEADER_SIZE || packet[2] & FLAG_RESPONSE)
		return false;
	mark_as_answer(packet, false);
	return true;
}

size_t dns_answer(unsigned char packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct in_addr *address)
{
	/* The question's name, type A, class IN, an hour to live, four bytes. */
	static const unsigned char record[] = { 0xc0, HEADER_SIZE, 0,    DNS_A, 0, 1,
		                                0,    0,           0x0e, 0x10,  0, 4 };

	mark_as_answer(packet, address != NULL);
	memset(packet + 6, 0, HEADER_SIZE - 6);
	if (!address || question->type != DNS_A)
		return question->end;
	packet[7] = 1;
	memcpy(packet + question->end, record, sizeof(record));
	memcpy(packet + question->end + sizeof(record), address, sizeof(*address));
	return question->end + sizeof(record) + sizeof(*address);
}
