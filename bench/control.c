/*
 * control seccomp|landlock COMMAND [ARG...]: runs the command under one mechanism, set to allow
 * everything, to show what the kernel charges for that mechanism alone.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FAILED 125

/* Every right on files that each ABI of Landlock knows. */
#define FILE_RIGHTS(abi) ((1U << ((abi) >= 5 ? 16 : (abi) >= 3 ? 15 : 14)) - 1)

static long enter_seccomp(void)
{
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	struct sock_fprog program = { 1, &allow };

	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

static long allow_beneath(long ruleset, const char *path, unsigned rights)
{
	struct landlock_path_beneath_attr rule = { rights, open(path, O_PATH | O_CLOEXEC) };

	return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* A check walks up to the nearest rule, so they stand where a jail has its own. */
static long enter_landlock(void)
{
	long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
	unsigned rights = FILE_RIGHTS(abi);
	struct landlock_ruleset_attr handled = { .handled_access_fs = rights };
	long ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

	if (ruleset < 0 || allow_beneath(ruleset, "/", rights) < 0 ||
	    allow_beneath(ruleset, ".", rights) < 0)
		return -1;
	return syscall(SYS_landlock_restrict_self, ruleset, 0);
}

int main(int argc, char **argv)
{
	if (argc < 3 || (strcmp(argv[1], "seccomp") != 0 && strcmp(argv[1], "landlock") != 0))
		errx(FAILED, "usage: control seccomp|landlock COMMAND [ARG...]");
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    (strcmp(argv[1], "seccomp") == 0 ? enter_seccomp() : enter_landlock()) < 0)
		err(FAILED, "%s", argv[1]);
	execvp(argv[2], argv + 2);
	err(FAILED, "%s", argv[2]);
}
