/*
 * Warns of files that appear during a run where nothing could be mounted to prevent it: protected
 * paths that did not exist, and the other files that make git on the host run a program.
 */
#pragma once

#include <time.h>

#include "plan/plan.h"
#include "supervisor/report.h"

struct planted {
	const struct plan *plan;
	struct timespec began;
	struct strings patterns; /* of the files to look at */
	struct strings before;   /* each one's path, inode and time of change */
	size_t hash_size;
};

/* Notes how things stand, before the command starts. */
void planted_begin(struct planted *planted, const struct plan *plan);

/* Warns of what has changed, once the command's processes have gone. */
void planted_check(const struct planted *planted, struct report *report);
