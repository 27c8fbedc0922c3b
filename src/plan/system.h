/* What every jail's root holds. */
#pragma once

#include "plan/plan.h"

/* Adds the host's programs and libraries, and the few parts of /etc that they need. */
int system_add_host(struct plan *plan, struct error *err);

/* Adds what is the jail's own: /dev, /proc, the scratch folders and the generated files. */
int system_add_own(struct plan *plan, struct error *err);
