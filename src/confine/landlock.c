#include "confine/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>

#include "base/fd.h"

/* ABI 1 refuses every rename from one folder to another. */
#define ABI_MIN 2

/* Newer than the headers that jail builds with. */
#define ACCESS_REFER (1ULL << 13)               /* ABI 2 */
#define ACCESS_TRUNCATE (1ULL << 14)            /* ABI 3 */
#define ACCESS_IOCTL_DEV (1ULL << 15)           /* ABI 5 */
#define SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS 3ULL /* ABI 6 */

#define ACCESS_READ \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_FILE \
	(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | \
	 LANDLOCK_ACCESS_FS_WRITE_FILE | ACCESS_TRUNCATE)
#define ACCESS_WRITE \
	((2 * ACCESS_TRUNCATE - 1) & \
	 ~(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK))

struct ruleset_attributes {
	uint64_t files;
	uint64_t network;
	uint64_t scopes;
};

int landlock_abi(void)
{
	int abi =
	        (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

	if (abi < 0 && errno != ENOSYS && errno != EOPNOTSUPP)
		return -1;
	return abi < ABI_MIN ? 0 : abi;
}

static struct ruleset_attributes everything_known(int abi)
{
	uint64_t newest = ACCESS_REFER;

	if (abi >= 3)
		newest = abi >= 5 ? ACCESS_IOCTL_DEV : ACCESS_TRUNCATE;
	return (struct ruleset_attributes){ .files = 2 * newest - 1,
		                            .scopes = abi >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS
		                                               : 0 };
}

/* What the node needs beyond the right to read, which the whole tree has. */
static uint64_t access_of(const struct node *node)
{
	if (node->kind == NODE_DEVICE || node->kind == NODE_PTS || node->kind == NODE_PROC)
		return ACCESS_FILE | ACCESS_IOCTL_DEV;
	if (!node->writable || node->kind == NODE_PIN)
		return 0;
	return node->kind == NODE_SCRATCH || S_ISDIR(node->source.mode) ? ACCESS_WRITE
	                                                                : ACCESS_FILE;
}

/* Its fd is -1 where the kernel has no Landlock to use. */
struct ruleset {
	int fd;
	uint64_t handled;
};

static void close_ruleset(struct ruleset *ruleset)
{
	fd_close(&ruleset->fd);
}

#define auto_ruleset __attribute__((cleanup(close_ruleset)))

static int open_ruleset(struct ruleset *ruleset, struct error *err)
{
	int abi = landlock_abi();
	struct ruleset_attributes handled = everything_known(abi);

	*ruleset = (struct ruleset){ -1, handled.files };
	if (abi <= 0)
		return abi == 0 ? 0 : fail_errno(err, "cannot ask for Landlock's version");
	ruleset->fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	return ruleset->fd < 0 ? fail_errno(err, "cannot make a Landlock ruleset") : 0;
}

static int allow(const struct ruleset *ruleset, const char *path, uint64_t resolve, uint64_t access,
                 struct error *err)
{
	auto_close int fd = ruleset->fd < 0 ? -1 : fd_open(AT_FDCWD, path, O_PATH, resolve);
	struct landlock_path_beneath_attr rule = { .allowed_access = access & ruleset->handled,
		                                   .parent_fd = fd };

	if (ruleset->fd >= 0 && (fd < 0 || syscall(SYS_landlock_add_rule, ruleset->fd,
	                                           LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0))
		return fail_errno(err, "cannot add a Landlock rule for %s", path);
	return 0;
}

static int enforce(const struct ruleset *ruleset, struct error *err)
{
	if (ruleset->fd >= 0 && syscall(SYS_landlock_restrict_self, ruleset->fd, 0) < 0)
		return fail_errno(err, "cannot enforce the Landlock ruleset");
	return 0;
}

int landlock_confine_jail(const struct plan *plan, struct error *err)
{
	auto_ruleset struct ruleset ruleset;

	if (open_ruleset(&ruleset, err) < 0 || allow(&ruleset, "/", 0, ACCESS_READ, err) < 0)
		return -1;
	for_each(node, &plan->nodes)
		if (access_of(node) &&
		    allow(&ruleset, node->path, RESOLVE_NO_SYMLINKS, access_of(node), err) < 0)
			return -1;
	return enforce(&ruleset, err);
}

int landlock_confine_to_reading(const char *const *paths, struct error *err)
{
	auto_ruleset struct ruleset ruleset;

	if (open_ruleset(&ruleset, err) < 0)
		return -1;
	for (; *paths; paths++)
		if (allow(&ruleset, *paths, 0, LANDLOCK_ACCESS_FS_READ_FILE, err) < 0 &&
		    err->number != ENOENT && err->number != EACCES)
			return -1;
	return enforce(&ruleset, err);
}
