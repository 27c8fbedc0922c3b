/* A name found in a TLS hello or an HTTP request is in the spelling that rules are compared in. */
#include "net/sniff.h"

#include "fuzz.h"

FUZZ(sniff)
{
	struct host host;
	struct host again;
	struct error err;

	if (sniff_host(bytes, length, &host) == SNIFF_NAME)
		assert(host_parse(host.name, &again, &err) == 0 &&
		       text_equal(again.name, host.name));
}
