/* Decides which of the caller's variables enter the jail. */
#pragma once

#include "policy/policy.h"

/* Decides on a variable of the caller's. */
struct verdict environment_decide(const struct env_policy *policy, const char *name);

/* Returns the value of a variable in a list of NAME=VALUE strings, or NULL. */
const char *environment_get(const struct strings *env, const char *name);

/* Sets a variable in such a list, given as NAME=VALUE. For many, push them and settle. */
void environment_put(struct arena *arena, struct strings *env, const char *variable);

/* Keeps only the last setting of each variable. */
void environment_settle(struct strings *env);
