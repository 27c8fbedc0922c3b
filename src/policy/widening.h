/* Compares two policies for what one allows and the other does not. */
#pragma once

#include "policy/policy.h"

/* Describes the first few settings in which policy is wider than reference, a line each. */
struct strings widening_list(struct arena *arena, const struct policy *policy,
                             const struct policy *reference);
