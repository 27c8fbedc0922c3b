/* What the proxy gives up. It keeps the network, and the files that resolving a name reads. */
#pragma once

#include "net/proxy.h"

/* Closes every descriptor that is not in the orders, and confines this process. */
int proxy_confine(const struct proxy_orders *orders, struct error *err);
