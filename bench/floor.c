/*
 * floor COMMAND [ARG...]: the least that the kernel charges for a jail. Seven namespaces, eleven
 * mounts, a pivot and an exec, with the command as pid 1. It is a yardstick and confines nothing.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILED 125

static long must(long result, const char *what)
{
	if (result < 0)
		err(FAILED, "%s", what);
	return result;
}

static void write_file(const char *path, const char *text)
{
	int fd = (int)must(open(path, O_WRONLY | O_CLOEXEC), path);

	must(write(fd, text, strlen(text)), path);
	close(fd);
}

static void map_id(const char *path, unsigned id)
{
	char line[32];

	snprintf(line, sizeof(line), "1000 %u 1", id);
	write_file(path, line);
}

static void mount_folder(const char *source, const char *target, const char *type)
{
	must(mkdir(target, 0755), target);
	must(mount(source, target, type, type ? 0 : MS_BIND | MS_REC, NULL), target);
}

/* These two take an absolute path, and put it at the same place below the current folder. */
static void bind_file(const char *path)
{
	must(mknod(path + 1, S_IFREG | 0644, 0), path);
	must(mount(path, path + 1, NULL, MS_BIND, NULL), path);
}

static void copy_link_or_bind(const char *path)
{
	char target[PATH_MAX] = "";

	if (readlink(path, target, sizeof(target) - 1) > 0)
		must(symlink(target, path + 1), path);
	else if (access(path, F_OK) == 0)
		mount_folder(path, path + 1, NULL);
}

static void build_root(void)
{
	int workspace = (int)must(open(".", O_PATH | O_CLOEXEC), "the workspace");
	char source[32];

	must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "/");
	must(mount("tmpfs", "/tmp", "tmpfs", 0, NULL), "the new root");
	must(chdir("/tmp"), "the new root");

	mount_folder("/usr", "usr", NULL);
	copy_link_or_bind("/bin");
	copy_link_or_bind("/lib");
	copy_link_or_bind("/lib64");
	mount_folder("proc", "proc", "proc");
	mount_folder("tmpfs", "tmp", "tmpfs");
	snprintf(source, sizeof(source), "/proc/self/fd/%d", workspace);
	must(mkdir("workspace", 0755), "workspace");
	must(mount(source, "workspace", NULL, MS_BIND, NULL), "workspace");
	must(mkdir("etc", 0755), "etc");
	bind_file("/etc/ld.so.cache");
	must(mkdir("dev", 0755), "dev");
	bind_file("/dev/null");
	bind_file("/dev/zero");
	bind_file("/dev/full");
	bind_file("/dev/random");
	bind_file("/dev/urandom");

	must(syscall(SYS_pivot_root, ".", "."), "pivot_root");
	must(umount2(".", MNT_DETACH), "the old root");
	must(chdir("/workspace"), "/workspace");
}

int main(int argc, char **argv)
{
	const long namespaces = CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWNS |
	                        CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP;
	uid_t uid = geteuid();
	gid_t gid = getegid();
	int status = 0;

	if (argc < 2)
		errx(FAILED, "usage: floor COMMAND [ARG...]");
	if (must(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0), "clone") == 0) {
		write_file("/proc/self/setgroups", "deny");
		map_id("/proc/self/uid_map", uid);
		map_id("/proc/self/gid_map", gid);
		build_root();
		execvp(argv[1], argv + 1);
		err(FAILED, "%s", argv[1]);
	}
	must(wait(&status), "wait");
	return WIFEXITED(status) ? WEXITSTATUS(status) : FAILED;
}
