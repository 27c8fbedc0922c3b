/* Hidden and protected paths. A deny beats every grant, at every place where the path shows. */
#pragma once

#include "plan/plan.h"

/* Adds the guards to the arranged nodes: those of the policy, its profile files and the reports. */
int guards_add(struct plan *plan, struct error *err);
