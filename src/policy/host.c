#include "policy/host.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define LABEL_MAX 63
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz-_" DIGITS

/* From idn2.h: IDN2_NFC_INPUT and IDN2_NONTRANSITIONAL, as curl and browsers convert names. */
#define IDN2_FLAGS (1 | 8)

static const struct scheme {
	const char *name;
	unsigned port;
} schemes[] = {
	{ "http", 80 },    { "https", 443 },  { "ws", 80 },         { "wss", 443 },
	{ "ssh", 22 },     { "git", 9418 },   { "postgres", 5432 }, { "postgresql", 5432 },
	{ "mysql", 3306 }, { "redis", 6379 },
};

struct host host_from_address(const struct in6_addr *address)
{
	struct host host = { .is_address = true, .address = *address };

	snprintf(host.name, sizeof(host.name), "%s", address_format(address).text);
	return host;
}

/* Resolvers read 127.1, 0x7f000001 and 0177.0.0.1 as addresses, and not all in the same way. */
static bool looks_like_number(const char *label)
{
	const char *hex = text_after(label, "0x");

	return hex ? hex[strspn(hex, DIGITS "abcdef")] == '\0'
	           : label[strspn(label, DIGITS)] == '\0';
}

static int check_labels(const char *text, const char *name, struct error *err)
{
	for (const char *label = name;; label++) {
		size_t length = strspn(label, NAME_CHARACTERS);

		if (length == 0 || length > LABEL_MAX ||
		    (label[length] != '.' && label[length] != '\0'))
			return fail_hint(
			        err,
			        "write a name such as example.org, *.example.org or an address",
			        "\"%s\" is not a host", text);
		if (label[length] == '\0' && looks_like_number(label))
			return fail_hint(
			        err, "write an address as four decimal numbers, such as 10.1.2.3",
			        "\"%s\" is an odd spelling of an address", text);
		label += length;
		if (*label == '\0')
			return 0;
	}
}

int host_parse(const char *text, struct host *host, struct error *err)
{
	size_t length = strlen(text) - text_ends_with(text, ".");
	struct in6_addr address;

	if (address_parse(text, &address)) {
		*host = host_from_address(&address);
		return 0;
	}
	if (length > HOST_NAME_LENGTH_MAX)
		return fail_hint(err, "check that commas stand between the hosts",
		                 "the host \"%.40s...\" is too long: more than %d bytes", text,
		                 HOST_NAME_LENGTH_MAX);
	*host = (struct host){ 0 };
	for (size_t i = 0; i < length; i++)
		host->name[i] = (char)tolower((unsigned char)text[i]);
	return check_labels(text, host->name, err);
}

int host_parse_typed(const char *text, struct host *host, struct error *err)
{
	int (*convert)(const char *name, char **ascii, int flags);
	const char *at = text;
	char *ascii = NULL;
	void *library;
	int result;

	while (*at && isascii(*at))
		at++;
	if (*at == '\0')
		return host_parse(text, host, err);
	/* Loaded only now, since every library costs each start some time. */
	library = dlopen("libidn2.so.0", RTLD_NOW);
	convert = library ? dlsym(library, "idn2_lookup_u8") : NULL;
	if (!convert)
		return fail_hint(err, "install libidn2, or write the name's xn-- form",
		                 "cannot convert the name \"%s\"", text);
	if (convert(text, &ascii, IDN2_FLAGS) != 0)
		return fail_hint(err, "check its spelling, or write its xn-- form",
		                 "\"%s\" is not a valid international name", text);
	result = host_parse(ascii, host, err);
	free(ascii);
	return result;
}

int host_parse_port(const char *text, unsigned *port, struct error *err)
{
	uint64_t number;

	if (!text_to_number(text, UINT16_MAX, &number) || number == 0)
		return fail_hint(err, "write a number from 1 to 65535", "\"%s\" is not a port",
		                 text);
	*port = (unsigned)number;
	return 0;
}

/* Returns the length of HOST[:PORT]. The slash of a network such as 10.0.0.0/8 starts no path. */
static size_t authority_length(struct arena *arena, const char *text, bool is_url)
{
	size_t length = strcspn(text, "/?#");
	struct in6_addr network;

	if (!is_url && text[length] == '/' && isdigit((unsigned char)text[length + 1]) &&
	    address_parse(text_slice(arena, text + (text[0] == '['), length - (text[0] == '[')),
	                  &network))
		return length + 1 + strcspn(text + length + 1, "/?#");
	return length;
}

/* Cuts the port off the authority, and returns it or NULL. */
static const char *cut_port(char *authority, struct host_url *url)
{
	char *close = authority[0] == '[' ? strchr(authority, ']') : NULL;
	char *colon = strchr(authority, ':');
	char *bits = strchr(authority, '/');

	url->host = authority;
	if (close && (close[1] == ':' || close[1] == '\0')) {
		*close = '\0';
		url->host++;
		return close[1] == ':' ? close + 2 : NULL;
	}
	/* The colons of a bare IPv6 address are its own. */
	if (bits)
		colon = strchr(bits, ':');
	else if (colon && strchr(colon + 1, ':'))
		colon = NULL;
	if (!colon)
		return NULL;
	*colon = '\0';
	return colon + 1;
}

int host_split(struct arena *arena, const char *text, struct host_url *url, struct error *err)
{
	const char *separator = strstr(text, "://");
	bool is_url = separator && separator + 1 == strchr(text, '/');
	const char *rest = is_url ? separator + strlen("://") : text;
	size_t length = authority_length(arena, rest, is_url);
	char *authority = text_slice(arena, rest, length);
	char *at = strrchr(authority, '@');
	const char *port;

	*url = (struct host_url){ .scheme = text_slice(arena, text,
		                                       is_url ? (size_t)(separator - text) : 0),
		                  .path = rest + length };
	if (at) {
		*at = '\0';
		url->user = authority;
	}
	port = cut_port(at ? at + 1 : authority, url);
	for_each_of(scheme, schemes)
		if (strcasecmp(scheme->name, url->scheme) == 0)
			url->port = scheme->port;
	if (port && text_equal(port, "*"))
		url->port = PORT_ANY;
	else if (port)
		return host_parse_port(port, &url->port, err);
	return 0;
}

const char *host_with_port(struct arena *arena, const char *host, unsigned port)
{
	bool ipv6 = strchr(host, ':');

	if (port == PORT_UNSTATED)
		return host;
	return text_format(arena, "%s%s%s:%s", ipv6 ? "[" : "", host, ipv6 ? "]" : "",
	                   port == PORT_ANY ? "*" : text_format(arena, "%u", port));
}
