/* What git needs inside: the caller's name, and the repository of a linked worktree. */
#pragma once

#include "plan/plan.h"

/* Sets plan->git, and adds the nodes. */
void git_add(struct plan *plan);
