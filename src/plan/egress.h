/* What the command needs for the hosts that it may reach: registries, and the caller's CAs. */
#pragma once

#include "plan/plan.h"

/* Sets plan->network: the policy's rules, and those for the registries. */
int egress_add(struct plan *plan, struct error *err);
