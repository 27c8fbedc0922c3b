/*
 * Writes changes into the workspace. Each file takes its place in one step, and what has been
 * written no longer shows as a change, so an apply that is cut short can simply be run again.
 */
#pragma once

#include "changes/scan.h"

/*
 * Applies the changes at or below the paths, or all if there are none, and sets *count. The set is
 * removed once nothing is left in it. If an original has changed, nothing is applied.
 */
int apply_changes(struct set *set, const struct strings *paths, size_t *count, struct error *err);
