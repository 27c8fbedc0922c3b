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

static int allow(int ruleset, const char *path, uint64_t access)
{
	auto_close int fd = fd_open(AT_FDCWD, path, O_PATH, RESOLVE_NO_SYMLINKS);
	struct landlock_path_beneath_attr rule = { .allowed_access = access, .parent_fd = fd };

	return fd < 0 ? -1
	              : (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH,
	                             &rule, 0);
}

int landlock_confine_jail(const struct plan *plan, struct error *err)
{
	int abi = landlock_abi();
	struct ruleset_attributes handled = everything_known(abi);
	auto_close int ruleset = -1;

	if (abi <= 0)
		return abi == 0 ? 0 : fail_errno(err, "cannot ask for Landlock's version");
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);
	if (ruleset < 0 || allow(ruleset, "/", ACCESS_READ) < 0)
		return fail_errno(err, "cannot make a Landlock ruleset");
	for_each(node, &plan->nodes)
		if (access_of(node) &&
		    allow(ruleset, node->path, access_of(node) & handled.files) < 0)
			return fail_errno(err, "cannot add a Landlock rule for %s", node->path);
	if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
		return fail_errno(err, "cannot enforce the Landlock ruleset");
	return 0;
}
