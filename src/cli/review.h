/* What the commands that deal with a change set share, and the review that follows a run. */
#pragma once

#include "changes/scan.h"
#include "cli/cli.h"
#include "plan/plan.h"

/* Opens the set that the first operand names. With only set, no further operand may follow. */
int review_open(const struct invocation *invocation, bool only, struct set *set, struct error *err);

/* Writes the patch to stdout: coloured and paged at a terminal, and fit for git apply elsewhere. */
int review_show(const struct scan *scan, struct error *err);

/* Applies the paths, or all, and says so. */
int review_apply(struct set *set, const struct strings *paths, struct error *err);

/* Seals the set after a run, and removes it if it is empty. May ask what to do with it. Sets *kept.
 */
int review_after_run(struct set *set, const struct plan *plan, bool may_ask, bool quiet, bool *kept,
                     struct error *err);
