/* The command's environment. */
#pragma once

#include "plan/plan.h"

/* Completes plan->env: the jail's own variables, the caller's allowed ones, then those set. */
void variables_choose(struct plan *plan);
