/* Finds a cgroup under which the jail may make its own. */
#pragma once

#include "limits/cgroup.h"

/*
 * Opens cgroup->parent, with its controllers enabled: the one requested or, if that is empty, the
 * nearest usable one at or above this process's.
 */
int cgroup_parent_open(const char *requested, struct cgroup *cgroup, struct error *err);

/* Puts back what cgroup_parent_open moved, and closes the parent. */
void cgroup_parent_close(struct cgroup *cgroup);
