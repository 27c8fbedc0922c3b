#include "limits/cgroup_parent.h"

#include <limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/path.h"

#define HIERARCHY "/sys/fs/cgroup"
#define ASIDE "jail-supervisor"
#define DELEGATE \
	"run jail under systemd-run --user --scope -p Delegate=yes, or in a service with " \
	"Delegate=yes"

static bool is_cgroup2(int fd)
{
	struct statfs system;

	return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == CGROUP2_SUPER_MAGIC;
}

static bool lists(int folder, const char *file, const char *controller)
{
	char text[256];

	file_peek(folder, file, text, sizeof(text));
	text[strcspn(text, "\n")] = '\0';
	return text_among(controller, text);
}

static bool offers_enough(int folder, const char *file)
{
	return lists(folder, file, "memory") && lists(folder, file, "pids");
}

/* Moving a process takes write access to cgroup.procs of the nearest common ancestor. */
static bool is_writable(int folder)
{
	return faccessat(folder, ".", W_OK, 0) == 0 &&
	       faccessat(folder, "cgroup.procs", W_OK, 0) == 0;
}

/*
 * All in one write. Where the cgroup holds processes, memory makes that fail, whereas pids and cpu
 * alone would succeed and leave its children unusable.
 */
static bool enable_controllers(int folder)
{
	bool has_cpu = lists(folder, "cgroup.controllers", "cpu");

	if (!offers_enough(folder, "cgroup.controllers"))
		return false;
	if (has_cpu && !lists(folder, "cgroup.subtree_control", "cpu"))
		file_put(folder, "cgroup.subtree_control", "+memory +pids +cpu");
	/* A real-time process below can make the kernel refuse cpu, and with it the whole write. */
	if (!offers_enough(folder, "cgroup.subtree_control"))
		file_put(folder, "cgroup.subtree_control", "+memory +pids");
	return offers_enough(folder, "cgroup.subtree_control");
}

static bool is_delegated_to_us_alone(int folder)
{
	auto_arena struct arena arena = { 0 };
	char members[64];

	file_peek(folder, "cgroup.procs", members, sizeof(members));
	return text_equal(members, text_format(&arena, "%d\n", getpid())) &&
	       (geteuid() != 0 || fgetxattr(folder, "trusted.delegate", NULL, 0) > 0 ||
	        fgetxattr(folder, "user.delegate", NULL, 0) > 0);
}

static void move_back(int folder)
{
	file_put(folder, "cgroup.subtree_control", "-memory -pids -cpu");
	file_put(folder, "cgroup.procs", "0");
	unlinkat(folder, ASIDE, AT_REMOVEDIR);
}

/* A service's jail belongs in the service's cgroup, which must be empty to hold limited ones. */
static bool move_aside(int folder)
{
	if (!is_delegated_to_us_alone(folder) ||
	    (mkdirat(folder, ASIDE, 0755) < 0 && errno != EEXIST))
		return false;
	if (file_put(folder, ASIDE "/cgroup.procs", "0") == 0 && enable_controllers(folder))
		return true;
	move_back(folder);
	return false;
}

static int open_requested(const char *requested, struct cgroup *cgroup, struct error *err)
{
	auto_arena struct arena arena = { 0 };
	auto_close int folder = open(requested, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (requested[0] != '/' || !is_cgroup2(folder)) {
		fd_close(&folder);
		folder = open(text_format(&arena, HIERARCHY "/%s", requested),
		              O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	}
	if (!is_cgroup2(folder))
		return fail_hint(err, "name a folder in " HIERARCHY ", or leave it out",
		                 "%s is not a cgroup v2 folder", requested);
	if (!is_writable(folder) || !enable_controllers(folder))
		return fail_hint(err,
		                 "name a cgroup that you can write, that holds no process and "
		                 "offers memory and pids",
		                 "cannot make a limited cgroup under %s", requested);
	cgroup->parent = take_fd(&folder);
	return 0;
}

static const char *own_path(struct arena *arena)
{
	char text[PATH_MAX];
	const char *path = file_peek(AT_FDCWD, "/proc/self/cgroup", text, sizeof(text)) < 0
	                           ? NULL
	                           : text_field(text, "0::");

	return path ? path_normal(arena, text_slice(arena, path, strcspn(path, "\n"))) : NULL;
}

int cgroup_parent_open(const char *requested, struct cgroup *cgroup, struct error *err)
{
	auto_arena struct arena arena = { 0 };
	auto_close int top = -1;
	const char *path;

	if (requested[0] != '\0')
		return open_requested(requested, cgroup, err);
	top = open(HIERARCHY, O_PATH | O_CLOEXEC);
	path = is_cgroup2(top) ? own_path(&arena) : NULL;
	if (!path)
		return fail_hint(err, "boot with systemd.unified_cgroup_hierarchy=1",
		                 HIERARCHY " is not cgroup v2");
	for (bool own = true;; own = false, path = path_parent(&arena, path)) {
		auto_close int folder =
		        openat(top, text_format(&arena, ".%s", path), O_RDONLY | O_CLOEXEC);

		if (folder >= 0 && is_writable(folder) &&
		    (enable_controllers(folder) || (own && (cgroup->moved = move_aside(folder))))) {
			cgroup->parent = take_fd(&folder);
			return 0;
		}
		if (text_equal(path, "/"))
			return fail_hint(err, DELEGATE,
			                 "no cgroup with the memory and pids controllers is "
			                 "delegated to you");
	}
}

void cgroup_parent_close(struct cgroup *cgroup)
{
	if (cgroup->moved)
		move_back(cgroup->parent);
	cgroup->moved = false;
	fd_close(&cgroup->parent);
}
