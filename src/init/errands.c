#include "init/errands.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/path.h"
#include "confine/notification.h"
#include "init/rebuild.h"
#include "wire/errand.h"

/* In place of an errno. */
#define RESUME (-1)

_Static_assert(sizeof(struct errand) <= sizeof(((struct message *)0)->body), "an errand must fit");

static int set_affinity(const struct plan *plan, struct errand *errand)
{
	cpu_set_t *cpus = &errand->affinity.cpus;

	/* To init, 0 means init as well. */
	if (errand->affinity.task == 0 || errand->affinity.task == 1)
		return EPERM;
	CPU_AND(cpus, cpus, &plan->cpus);
	return sched_setaffinity(errand->affinity.task, sizeof(*cpus), cpus) < 0 ? errno : 0;
}

static int chmod_folder(struct errand *errand, int base)
{
	auto_close int opened = -1;
	struct stat status;
	int file = base;

	errand->chmod.path[sizeof(errand->chmod.path) - 1] = '\0';
	if (errand->chmod.path[0] != '\0') {
		/* Here /proc/self/fd would hold init's descriptors. */
		opened = fd_open(base, errand->chmod.path,
		                 O_PATH | (errand->chmod.follow ? 0 : O_NOFOLLOW),
		                 RESOLVE_NO_MAGICLINKS);
		file = opened;
	}
	if (file < 0 || fstat(file, &status) < 0)
		return errno;
	if (!S_ISDIR(status.st_mode))
		return EPERM;
	return chmod(fd_path(file).text, errand->chmod.mode) < 0 ? errno : 0;
}

/* Opens the folder that holds the path, and leaves *name at its last part. */
static int open_parent(int base, char path[PATH_MAX], const char **name)
{
	auto_arena struct arena arena = { 0 };
	size_t length = strnlen(path, PATH_MAX - 1);

	while (length > 1 && path[length - 1] == '/')
		length--;
	path[length] = '\0';
	*name = path_name(path);
	return fd_open(base, text_format(&arena, "%.*s.", (int)(*name - path), path),
	               O_PATH | O_DIRECTORY, RESOLVE_NO_MAGICLINKS);
}

static uint64_t mount_of(int fd)
{
	struct statx status;

	return statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) == 0 ? status.stx_mnt_id : 0;
}

static bool is_folder(int parent, const char *name)
{
	struct stat status;

	return fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

/* Returns an errno, or RESUME for a rename that needs no help. */
static int rename_folder(struct errand *errand, const int *fds, int supervisor)
{
	const char *old_name;
	const char *new_name;
	auto_close int from = open_parent(fds[ERRAND_BASE], errand->rename.from, &old_name);
	auto_close int to = open_parent(fds[ERRAND_SECOND_BASE], errand->rename.to, &new_name);
	int error;

	if (from < 0 || to < 0 || mount_of(from) != mount_of(to) || !is_folder(from, old_name))
		return RESUME;
	error = renameat2(from, old_name, to, new_name, errand->rename.flags) < 0 ? errno : 0;
	if (error != EXDEV)
		return error;
	error = rebuild_folder(from, old_name);
	if (error == 0 && errand->rename.flags & RENAME_EXCHANGE && is_folder(to, new_name))
		error = rebuild_folder(to, new_name);
	if (error == EFBIG)
		message_send(supervisor, (struct message_head){ .type = MESSAGE_TOO_LARGE },
		             &(struct message_load){ .body = errand->rename.from,
		                                     .length = strlen(errand->rename.from) });
	if (error != 0)
		return EXDEV;
	return renameat2(from, old_name, to, new_name, errand->rename.flags) < 0 ? errno : 0;
}

void errands_run(const struct plan *plan, int supervisor, const struct message *message)
{
	struct errand errand;
	int error = EPERM;

	if (message->length != sizeof(errand) || message->fd_count <= ERRAND_LISTENER)
		return;
	memcpy(&errand, message->body, sizeof(errand));
	if (errand.kind == ERRAND_SET_AFFINITY)
		error = set_affinity(plan, &errand);
	else if (errand.kind == ERRAND_CHMOD_FOLDER && message->fd_count > ERRAND_BASE)
		error = chmod_folder(&errand, message->fds[ERRAND_BASE]);
	else if (errand.kind == ERRAND_RENAME_FOLDER && message->fd_count > ERRAND_SECOND_BASE)
		error = rename_folder(&errand, message->fds, supervisor);
	if (error == RESUME)
		notification_resume(message->fds[ERRAND_LISTENER], errand.notification);
	else
		notification_answer(message->fds[ERRAND_LISTENER], errand.notification, error);
}
