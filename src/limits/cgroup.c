#include "limits/cgroup.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fd.h"
#include "limits/cgroup_parent.h"

#define PREFIX "jail-"
#define CPU_PERIOD (100 * MILLISECOND)

/* Removes the leaves of supervisors that were killed. The kernel keeps any that is in use. */
static void sweep(int parent)
{
	auto_arena struct arena arena = { 0 };
	struct strings names = { 0 };

	file_list(&arena, parent, ".", &names);
	for_each(name, &names) {
		const char *rest = text_after(*name, PREFIX);
		char *end = NULL;
		long pid = rest ? strtol(rest, &end, 10) : 0;

		if (pid > 0 && *end == '-' && kill((pid_t)pid, 0) < 0 && errno == ESRCH)
			unlinkat(parent, *name, AT_REMOVEDIR);
	}
}

static int set(const struct cgroup *cgroup, const char *file, uint64_t number, struct error *err)
{
	char text[24];

	snprintf(text, sizeof(text), "%" PRIu64, number);
	return file_put(cgroup->leaf, file, text) < 0
	               ? fail_errno(err, "cannot set the cgroup's %s", file)
	               : 0;
}

static int set_limits(const struct limits_policy *policy, struct cgroup *cgroup, struct error *err)
{
	cgroup->limits_cpu = faccessat(cgroup->leaf, "cpu.max", W_OK, 0) == 0;
	if (policy->memory.number != VALUE_NONE) {
		if (set(cgroup, "memory.max", policy->memory.number, err) < 0)
			return -1;
		/* The file is missing where the kernel keeps no account of swap. */
		if (set(cgroup, "memory.swap.max", 0, err) < 0 && err->number != ENOENT)
			return -1;
	}
	/* One more, for init. */
	if (policy->pids.number != VALUE_NONE &&
	    set(cgroup, "pids.max", policy->pids.number + 1, err) < 0)
		return -1;
	if (policy->cpus.number != VALUE_NONE && cgroup->limits_cpu &&
	    set(cgroup, "cpu.max", policy->cpus.number * CPU_PERIOD / 1000, err) < 0)
		return -1;
	cgroup->events = openat(cgroup->leaf, "memory.events", O_RDONLY | O_CLOEXEC);
	return cgroup->events < 0 ? fail_errno(err, "cannot open the cgroup's memory.events") : 0;
}

int cgroup_create(const struct limits_policy *policy, struct cgroup *cgroup, struct error *err)
{
	*cgroup = (struct cgroup){ .parent = -1, .leaf = -1, .events = -1 };
	if (cgroup_parent_open(policy->cgroup_parent.text, cgroup, err) < 0)
		return -1;
	sweep(cgroup->parent);
	snprintf(cgroup->name, sizeof(cgroup->name), PREFIX "%d-%" PRIx64, getpid(), clock_now());
	if (mkdirat(cgroup->parent, cgroup->name, 0755) == 0)
		cgroup->leaf =
		        openat(cgroup->parent, cgroup->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (cgroup->leaf < 0)
		error_set(err, errno, "", "cannot make a cgroup");
	else if (set_limits(policy, cgroup, err) == 0)
		return 0;
	cgroup_remove(cgroup);
	return -1;
}

static int read_number(const struct cgroup *cgroup, const char *file, const char *label,
                       uint64_t *number)
{
	char text[1024];

	if (file_peek(cgroup->leaf, file, text, sizeof(text)) < 0)
		return -1;
	*number = text_field_number(text, label);
	return 0;
}

int cgroup_read(const struct cgroup *cgroup, struct reading *reading, struct error *err)
{
	char events[512] = "";

	*reading = (struct reading){ 0 };
	/* Reading through this descriptor is what clears its POLLPRI. */
	if (pread(cgroup->events, events, sizeof(events) - 1, 0) < 0 ||
	    read_number(cgroup, "memory.current", "", &reading->memory) < 0 ||
	    read_number(cgroup, "cpu.stat", "usage_usec ", &reading->cpu) < 0 ||
	    read_number(cgroup, "pids.events", "max ", &reading->refused_tasks) < 0)
		return fail_errno(err, "cannot read the jail's cgroup");
	reading->oom_kills = text_field_number(events, "oom_kill ");
	reading->certain_memory = reading->memory;
	return 0;
}

uint64_t cgroup_peak_memory(const struct cgroup *cgroup)
{
	uint64_t peak = 0;

	read_number(cgroup, "memory.peak", "", &peak);
	return peak;
}

void cgroup_remove(struct cgroup *cgroup)
{
	fd_close(&cgroup->events);
	fd_close(&cgroup->leaf);
	if (cgroup->parent >= 0)
		unlinkat(cgroup->parent, cgroup->name, AT_REMOVEDIR);
	cgroup_parent_close(cgroup);
}
