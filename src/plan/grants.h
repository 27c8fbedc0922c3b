/* The workspace, and the paths that the policy lets the command read and write. */
#pragma once

#include "plan/plan.h"

/* Resolves them, refuses what must never be granted, and adds their nodes. */
int grants_add(struct plan *plan, struct error *err);

/* Adds a host file at its own place inside, with the way that leads to it. */
void grants_add_found(struct plan *plan, const struct lookup *lookup, bool writable,
                      const struct value *rule);

/* Lets programs that look under "~" find a path that was granted from the caller's home. */
void grants_link_into_home(struct plan *plan, const char *path);

/* Refuses a look-up that a link in an untrusted folder has led out of that folder. */
int grants_check_links(const struct plan *plan, const struct lookup *lookup, bool writable,
                       struct error *err);

/* Creates the folders in plan->to_create. The plan must then be resolved again. In copy mode, init
 * does it. */
int grants_create_folders(const struct plan *plan, struct error *err);
