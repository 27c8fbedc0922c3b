#include "init/init.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "init/build.h"
#include "init/errands.h"
#include "init/launch.h"
#include "net/doors.h"

static void start_command(struct init *init, const struct message *message)
{
	auto_arena struct arena arena = { 0 };
	uint32_t id = message->head.command;
	struct start start;
	struct error err;
	pid_t pid = start_decode(&arena, message, &start, &err) < 0
	                    ? -1
	                    : launch_command(init, id, &start, &err);

	if (pid < 0)
		message_send_error(init->orders.channel, id, &err);
	else
		vector_push(&init->arena, &init->commands, { id, pid });
}

/* A command leaves the list as it is reaped, so the pid here is never a stranger's. */
static void signal_command(const struct init *init, struct message_head head)
{
	for_each(command, &init->commands)
		if (command->id == head.command &&
		    (head.type == MESSAGE_SIGNAL || kill(-command->pid, head.value) < 0))
			kill(command->pid, head.value);
}

/* Returns false when it is time to stop. */
static bool obey(struct init *init)
{
	auto_message struct message message;

	if (message_receive(init->orders.channel, &message) <= 0)
		return false;
	switch (message.head.type) {
	case MESSAGE_START:
		start_command(init, &message);
		return true;
	case MESSAGE_SIGNAL:
	case MESSAGE_SIGNAL_GROUP:
		signal_command(init, message.head);
		return true;
	case MESSAGE_PAUSE:
		kill(-1, message.head.value ? SIGSTOP : SIGCONT);
		return true;
	case MESSAGE_ERRAND:
		errands_run(init->orders.plan, init->orders.channel, &message);
		return true;
	default:
		return false;
	}
}

static int pass_on(struct init *init, pid_t pid, int status)
{
	for_each(command, &init->commands) {
		struct message_head head = { MESSAGE_EXITED, command->id, status };

		if (command->pid != pid)
			continue;
		if (WIFSTOPPED(status))
			head = (struct message_head){ MESSAGE_SUSPENDED, command->id,
				                      WSTOPSIG(status) };
		else
			*command = init->commands.items[--init->commands.count];
		return message_send(init->orders.channel, head, NULL);
	}
	return 0;
}

/* Returns false if the supervisor cannot be told. */
static bool reap(struct init *init)
{
	struct signalfd_siginfo notice;
	int status;
	pid_t pid;

	if (read(init->children, &notice, sizeof(notice)) < 0 && errno != EAGAIN)
		return false;
	while ((pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0)
		if (pass_on(init, pid, status) < 0)
			return false;
	return true;
}

static void serve(struct init *init)
{
	for (;;) {
		struct pollfd watched[] = { { init->orders.channel, POLLIN, 0 },
			                    { init->children, POLLIN, 0 },
			                    { init->orders.proxy, POLLIN, 0 } };

		if (poll(watched, COUNT_OF(watched), -1) < 0 && errno != EINTR)
			return;
		if ((watched[1].revents && !reap(init)) || (watched[0].revents && !obey(init)))
			return;
		if (watched[2].revents && !doors_supply(init->orders.proxy))
			fd_close(&init->orders.proxy);
	}
}

int init_main(const struct init_orders *orders)
{
	struct init init = { .orders = *orders, .terminal = -1 };
	struct error err;

	if (build_jail(&init, &err) < 0) {
		message_send_error(init.orders.channel, 0, &err);
		return EXIT_FAILURE;
	}
	serve(&init);
	/* The kernel would kill them as init exits, but would not add their usage to init's. */
	kill(-1, SIGKILL);
	while (waitpid(-1, NULL, __WALL) > 0)
		continue;
	return EXIT_SUCCESS;
}
