/* Chooses the jail's CPUs, and makes every way of counting them agree. */
#pragma once

#include "plan/plan.h"

/* Sets plan->cpus, and adds the files in /sys and /proc that programs count CPUs by. */
int cpus_choose(struct plan *plan, struct error *err);
