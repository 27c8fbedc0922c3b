#include "supervisor/sentry.h"

#include <stdlib.h>

#include "base/fd.h"
#include "base/process.h"
#include "confine/rootfs.h"
#include "limits/beat.h"

#define CHECK_INTERVAL (250 * MILLISECOND)

static bool is_guard(const struct node *node)
{
	return node->kind >= NODE_PIN && node->source.path;
}

int sentry_post(struct sentry *sentry, const struct plan *plan, pid_t init, struct error *err)
{
	bool needed = false;

	for_each(node, &plan->nodes)
		needed |= is_guard(node);
	if (!needed)
		return 0;
	*sentry =
	        (struct sentry){ process_open_file(init, "mountinfo"),
		                 process_open_file(init, "ns/user"),
		                 process_open_file(init, "ns/mnt"), clock_now() + CHECK_INTERVAL };
	if (sentry->mount_table < 0 || sentry->user_namespace < 0 || sentry->mount_namespace < 0)
		return fail_errno(err, "cannot watch the jail's mounts");
	return 0;
}

/* Only a process in the jail's namespaces can mount there, and init has no capability left. */
static bool restore(const struct sentry *sentry, int root, int target, enum node_kind kind)
{
	pid_t pid = fork();

	if (pid == 0)
		_exit(setns(sentry->user_namespace, CLONE_NEWUSER) < 0 ||
		      setns(sentry->mount_namespace, CLONE_NEWNS) < 0 ||
		      rootfs_guard(root, target, kind) < 0);
	return pid > 0 && process_wait(pid) == 0;
}

int sentry_check(struct sentry *sentry, const struct plan *plan, int root, struct report *report,
                 struct error *err)
{
	auto_arena struct arena arena = { 0 };

	sentry->next_check = beat_within(clock_now(), CHECK_INTERVAL);
	for_each(node, &plan->nodes) {
		auto_close int target = -1;
		struct statx status;

		if (!is_guard(node))
			continue;
		target = fd_open(root, node->path + 1, O_PATH | O_NOFOLLOW,
		                 RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
		/* One that has been removed is guarded again if it comes back. */
		if (target < 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
			continue;
		if (target >= 0 && statx(target, "", AT_EMPTY_PATH, 0, &status) == 0 &&
		    status.stx_attributes & STATX_ATTR_MOUNT_ROOT)
			continue;
		if (target < 0 || !restore(sentry, root, target, node->kind))
			return fail_hint(
			        err, "run the command again",
			        "%s was replaced during the run, and cannot be guarded again",
			        node->source.path);
		if (node->kind != NODE_PIN)
			report_warn(report,
			            text_format(&arena,
			                        "%s was replaced during the run, and was not %s "
			                        "for a moment",
			                        node->source.path,
			                        node->kind == NODE_HIDE ? "hidden" : "protected"));
	}
	return 0;
}

void sentry_release(struct sentry *sentry)
{
	fd_close(&sentry->mount_table);
	fd_close(&sentry->user_namespace);
	fd_close(&sentry->mount_namespace);
	sentry->next_check = NEVER;
}
