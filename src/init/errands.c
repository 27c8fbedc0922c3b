#include "init/errands.h"

#include "base/fd.h"
#include "confine/notification.h"
#include "wire/errand.h"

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

void errands_run(const struct plan *plan, const struct message *message)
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
	notification_answer(message->fds[ERRAND_LISTENER], errand.notification, error);
}
