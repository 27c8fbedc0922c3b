/* Brings programs from the caller's PATH into the jail. Finding them runs nothing. */
#pragma once

#include "plan/plan.h"

/* Adds the policy's tools, and puts their folders on the jail's PATH. */
int tools_add(struct plan *plan, struct error *err);

/* Returns the first program of that name on the caller's PATH, or NULL. */
const char *tools_find(struct arena *arena, const char *name);
