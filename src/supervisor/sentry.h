/* Keeps the guards mounted. When the host replaces a guarded file, the kernel drops its mount. */
#pragma once

#include "base/clock.h"
#include "plan/plan.h"
#include "supervisor/report.h"

struct sentry {
	int mount_table; /* polls as POLLPRI when the jail's mounts change; -1 if nothing is guarded
	                  */
	int user_namespace;
	int mount_namespace;
	uint64_t next_check; /* a guarded file that the host renames takes its mount along,
	                        unannounced */
};

#define SENTRY_IDLE ((struct sentry){ -1, -1, -1, NEVER })

/* Opens what it needs of init's, which must not have made itself undumpable yet. */
int sentry_post(struct sentry *sentry, const struct plan *plan, pid_t init, struct error *err);

/* Mounts again any guard that has gone, and warns of it. If this fails, the jail must end. */
int sentry_check(struct sentry *sentry, const struct plan *plan, int root, struct report *report,
                 struct error *err);

/* Closes everything. */
void sentry_release(struct sentry *sentry);
