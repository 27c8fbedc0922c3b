#include "net/stub.h"

#include <arpa/inet.h>

#include "base/fd.h"
#include "net/dns.h"
#include "plan/plan.h"

#define DNS_PORT 53

int stub_open(struct error *err)
{
	auto_close int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(DNS_PORT) };

	inet_pton(AF_INET, JAIL_NAME_SERVER, &address.sin_addr);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		return fail_errno(err, "cannot open the name stub");
	return take_fd(&fd);
}

/* Turns the query into its answer. Returns the new length, or 0 if none is due. */
static size_t answer(unsigned char packet[DNS_PACKET_MAX], size_t length, stub_resolver *resolve,
                     void *context)
{
	struct dns_question question;
	struct in_addr address;
	struct error unused;
	struct host host;
	bool known;

	if (!dns_parse(packet, length, &question))
		return dns_turn_away(packet, length) ? length : 0;
	/* Reverse and service look-ups are no attempt to reach a host. */
	known = (question.type == DNS_A || question.type == DNS_AAAA) &&
	        host_parse(question.name, &host, &unused) == 0 && !host.is_address &&
	        resolve(context, &host, &address);
	return dns_answer(packet, &question, known ? &address : NULL);
}

void stub_serve(int socket, stub_resolver *resolve, void *context)
{
	unsigned char packet[DNS_PACKET_MAX];
	struct sockaddr_in client;
	socklen_t client_size = sizeof(client);
	ssize_t received = recvfrom(socket, packet, sizeof(packet), 0, (struct sockaddr *)&client,
	                            &client_size);
	size_t length = received > 0 ? answer(packet, (size_t)received, resolve, context) : 0;

	if (length > 0)
		sendto(socket, packet, length, 0, (struct sockaddr *)&client, client_size);
}
