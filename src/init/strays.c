#include "init/strays.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "limits/census.h"

/*
 * A process that keeps moving to a new pid can outrun a census, until everything is stopped. The
 * other commands notice that, so one that is merely slow to die must not bring it on.
 */
#define ROUNDS_BEFORE_STOPPING 8

static bool is_command(const struct init *init, pid_t root)
{
	for_each(command, &init->commands)
		if (command->pid == root && !command->ended)
			return true;
	return false;
}

bool strays_kill(struct init *init)
{
	auto_arena struct arena arena = { 0 };
	bool stopping = init->stray_rounds >= ROUNDS_BEFORE_STOPPING;
	pid_t newest = 0;
	auto_close int proc = -1;
	struct census census;
	siginfo_t child;
	bool clean;

	if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0) {
		init->stray_rounds = 0;
		init->newest_stray = 0;
		return true;
	}
	if (stopping)
		kill(-1, SIGSTOP);
	proc = open("/proc", O_PATH | O_CLOEXEC);
	clean = census_take(&arena, proc, &census) == 0;
	/* One that ends meanwhile leaves a zombie, since init is not reaping, and so is still seen.
	 */
	for_each(process, &census) {
		pid_t root = census_root(&census, process);

		if (process->pid != 1 && root != 0 && !is_command(init, root)) {
			kill(process->pid, SIGKILL);
			newest = MAX(newest, process->pid);
			clean = false;
		}
	}
	if (stopping)
		kill(-1, SIGCONT);
	init->stray_rounds =
	        clean || stopping ? 0 : init->stray_rounds + (newest > init->newest_stray);
	init->newest_stray = newest;
	return clean;
}
