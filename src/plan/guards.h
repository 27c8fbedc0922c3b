/* Hidden and protected paths. A deny beats every grant, at every place where the path shows. */
#pragma once

#include "plan/plan.h"

/*
 * Adds the guards to the arranged nodes: the policy's, and a protection for each profile file and
 * for the report, which may be NULL.
 */
int guards_add(struct plan *plan, const char *report, struct error *err);
