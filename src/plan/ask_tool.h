/* Asks one of the caller's own tools a question, on the host, where the workspace has no say. */
#pragma once

#include "plan/plan.h"

/*
 * Runs argv in "/", with the untrusted folders gone from PATH and from the other variables.
 * Returns what it prints, or NULL.
 */
const char *ask_tool(const struct plan *plan, const char *const *argv, struct error *err);
