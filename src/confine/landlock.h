/* The second wall: even with a descriptor or a mount of the host's, files stay out of reach. */
#pragma once

#include "plan/plan.h"

/* Returns the kernel's Landlock ABI, 0 if it has none that jail can use, or -1 with errno set. */
int landlock_abi(void);

/* Confines this process and its children to the jail's tree. Call it after the pivot. */
int landlock_confine_jail(const struct plan *plan, struct error *err);

/* Confines this process to reading those of the paths that exist. NULL ends them. */
int landlock_confine_to_reading(const char *const *paths, struct error *err);
