/* Copy mode: an overlay takes the workspace's place, and nothing else may write to the original. */
#pragma once

#include "plan/plan.h"

/* Checks the arranged nodes and the change set's place, and sets plan->changes. */
int copy_check(struct plan *plan, struct error *err);
