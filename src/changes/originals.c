#include "changes/originals.h"

#include <sys/xattr.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "changes/tree.h"

#define ABSENT "absent"
#define CONFLICT "conflict"

/* A folder's times change with its entries, and those are compared one by one. */
static const char *fingerprint(struct arena *arena, const struct stat *status)
{
	if (status->st_mode == 0)
		return ABSENT;
	if (S_ISDIR(status->st_mode))
		return text_format(arena, "%o", status->st_mode);
	return text_format(arena, "%o %ju %jd %jd.%09ld", status->st_mode,
	                   (uintmax_t)status->st_ino, (intmax_t)status->st_size,
	                   (intmax_t)status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
}

/* The overlay marks a file that it has copied up. */
static bool was_copied_up(const struct scan *scan, const struct change *change)
{
	auto_close int fd = S_ISREG(change->after.st_mode)
	                            ? tree_open(scan->upper, change->path, O_RDONLY)
	                            : -1;

	return fd >= 0 && fgetxattr(fd, "user.overlay.origin", NULL, 0) >= 0;
}

static bool parent_changed(const struct scan *scan, const struct change *change)
{
	auto_close int parent = tree_open_parent(scan->workspace, change->path);
	struct stat status;

	return parent >= 0 && fstat(parent, &status) == 0 &&
	       clock_compare(status.st_ctim, scan->set->since) > 0;
}

/* With no record, only the times can tell: nothing was walked when the run began. */
static bool changed_during_run(const struct scan *scan, const struct change *change)
{
	/* A file that the command renamed has that mark too, and leaves a deletion behind. */
	if (change->before.st_mode == 0)
		return !scan->has_deletions && parent_changed(scan, change) &&
		       was_copied_up(scan, change);
	return !S_ISDIR(change->before.st_mode) &&
	       clock_compare(change->before.st_ctim, scan->set->since) > 0;
}

static const char *recorded(const struct scan *scan, const struct change *change)
{
	return json_string_value(
	        json_object_get(scan->set->originals, set_key(scan->set->arena, change->path)));
}

bool originals_conflict(const struct scan *scan, const struct change *change)
{
	const char *record = recorded(scan, change);
	mode_t before = change->before.st_mode & S_IFMT;
	mode_t after = change->after.st_mode & S_IFMT;

	/* An apply that was cut short leaves a path empty, or a folder without its final mode. */
	if (scan->set->applying && (before == 0 || S_ISDIR(before)) &&
	    (before == 0 || before == after || !record))
		return false;
	if (!record)
		return changed_during_run(scan, change);
	return !text_equal(record, fingerprint(scan->set->arena, &change->before));
}

/* Left in the set, a copy that was only touched would later undo the original's next change. */
static void drop_idle(const struct scan *scan)
{
	for_each(path, &scan->idle) {
		auto_close int parent = tree_open_parent(scan->upper, *path);
		struct stat status;

		if (parent >= 0 &&
		    fstatat(parent, path_name(*path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
		    !S_ISDIR(status.st_mode))
			unlinkat(parent, path_name(*path), 0);
		else if (parent >= 0)
			unlinkat(parent, path_name(*path), AT_REMOVEDIR);
	}
}

int originals_seal(struct scan *scan, struct error *err)
{
	struct set *set = scan->set;
	json_t *originals = json_object();

	for_each(change, &scan->changes) {
		const char *record = recorded(scan, change);

		if (!record)
			record = changed_during_run(scan, change)
			                 ? CONFLICT
			                 : fingerprint(set->arena, &change->before);
		json_object_set_new(originals, set_key(set->arena, change->path),
		                    json_string(record));
	}
	json_decref(set->originals);
	set->originals = originals;
	set->sealed = true;
	drop_idle(scan);
	return set_save(set, err);
}
