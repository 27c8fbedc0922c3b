#include "cli/report_file.h"

#include "base/fd.h"
#include "base/path.h"
#include "plan/grants.h"

/* A fresh inode, so that no hard link made by an earlier command leads to it. */
static int replace(const struct plan *plan, const char *path)
{
	auto_close int folder =
	        fd_open(AT_FDCWD, path_parent(plan->arena, path), O_PATH, RESOLVE_NO_SYMLINKS);

	if (folder < 0 || (unlinkat(folder, path_name(path), 0) < 0 && errno != ENOENT))
		return -1;
	return fd_open(folder, path_name(path), O_WRONLY | O_CREAT | O_EXCL, RESOLVE_NO_SYMLINKS);
}

int report_file_open(const struct plan *plan, const char *path, struct error *err)
{
	const char *absolute = path;
	const char *destination;
	struct lookup lookup;
	int fd;

	if (path[0] != '/' &&
	    caller_expand(plan->arena, &plan->caller, plan->caller.folder, &absolute, err) < 0)
		return -1;
	lookup_path(plan->arena, absolute, &lookup);
	if (grants_check_links(plan, &lookup, true, err) < 0)
		return fail_within(err, "--report");
	destination = lookup_destination(plan->arena, &lookup);
	if (plan_untrusted(plan, destination))
		fd = replace(plan, destination);
	else
		fd = open(absolute, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
	if (fd < 0)
		return fail_errno_hint(err, "name a file in a folder that you can write",
		                       "--report: cannot write %s", path);
	return fd;
}
