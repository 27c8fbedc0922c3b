/* Builds a policy from the defaults, the profiles and the flags, in that order. */
#pragma once

#include "policy/profile.h"

/*
 * flags holds the command line's settings, --profile among them. Whatever happens, policy holds
 * at least the defaults afterwards.
 */
int policy_load(struct arena *arena, const struct assignments *flags, struct policy *policy,
                struct error *err);
