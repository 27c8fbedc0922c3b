#include "net/upstream.h"

#include <fnmatch.h>
#include <strings.h>
#include <sys/socket.h>

#define REPLY_MAX 8192

static const char *base64(struct buffer plain)
{
	static const char digits[] =
	        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	struct buffer text = buffer_new(plain.arena);

	for (size_t at = 0; at < plain.length; at += 3) {
		size_t count = MIN(plain.length - at, 3);
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (i < count ? (unsigned char)plain.data[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			buffer_add(&text, i <= count ? &digits[group >> (18 - 6 * i) & 0x3f] : "=",
			           1);
	}
	return text.data;
}

/* As curl reads it: a name covers its subdomains too, and what cannot be read is passed over. */
static void parse_exceptions(struct arena *arena, const char *text, struct upstream *upstream)
{
	struct strings items = text_split(arena, text, ", ");

	for_each(item, &items) {
		const char *host = text_after(*item, "*.") ?: *item + ((*item)[0] == '.');
		struct network_rule rule;
		struct error unused;

		if (network_rule_parse(arena, host, &rule, &unused) < 0)
			continue;
		vector_push(arena, &upstream->exceptions, rule);
		if (rule.kind == RULE_NAME) {
			rule.kind = RULE_SUBDOMAINS;
			vector_push(arena, &upstream->exceptions, rule);
		}
	}
}

int upstream_parse(struct arena *arena, const char *proxy, const char *exceptions,
                   struct upstream *upstream, struct error *err)
{
	struct host_url url;

	*upstream = (struct upstream){ .present = proxy && proxy[0] != '\0', .authorization = "" };
	if (!upstream->present)
		return 0;
	/* The value is not quoted, since it can hold a password. */
	if (host_split(arena, proxy, &url, err) < 0 ||
	    host_parse_typed(url.host, &upstream->host, err) < 0 ||
	    (url.scheme[0] != '\0' && strcasecmp(url.scheme, "http") != 0) || url.port == PORT_ANY)
		return fail_hint(err, "set it to http://HOST:PORT, or unset it",
		                 "cannot use the proxy in HTTPS_PROXY");
	upstream->port = url.port ?: 80;
	if (url.user)
		upstream->authorization = text_format(arena, "Proxy-Authorization: Basic %s\r\n",
		                                      base64(text_percent_decode(arena, url.user)));
	parse_exceptions(arena, exceptions ?: "", upstream);
	return 0;
}

bool upstream_carries(const struct upstream *upstream, const struct network_target *target)
{
	const struct host *host = &target->host;

	if (!upstream->present || network_is_localhost(host) ||
	    (host->is_address && address_classify(&host->address) == ADDRESS_LOOPBACK))
		return false;
	for_each(rule, &upstream->exceptions)
		if (network_rule_covers(rule, host) &&
		    (rule->port == PORT_UNSTATED || rule->port == target->port))
			return false;
	return true;
}

const char *upstream_request(struct arena *arena, const struct upstream *upstream,
                             const struct network_target *target)
{
	const char *authority = host_with_port(arena, target->host.name, target->port);

	return text_format(arena, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", authority, authority,
	                   upstream->authorization);
}

int upstream_take_reply(int fd)
{
	char reply[REPLY_MAX];
	ssize_t length = recv(fd, reply, sizeof(reply) - 1, MSG_PEEK);
	const char *end;

	if (length <= 0)
		return length < 0 && errno == EAGAIN ? 0 : -1;
	reply[length] = '\0';
	end = strstr(reply, "\r\n\r\n");
	if (!end)
		return length == sizeof(reply) - 1 ? -1 : 0;
	if (fnmatch("HTTP/1.[01] 2[0-9][0-9]*", reply, 0) != 0)
		return -1;
	/* What follows the blank line is the server's. */
	return recv(fd, reply, (size_t)(end - reply) + 4, 0) > 0 ? 1 : -1;
}
