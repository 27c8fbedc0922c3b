#include "supervisor/run.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "supervisor/advice.h"
#include "supervisor/explain_limits.h"
#include "supervisor/explain_output.h"
#include "supervisor/no_network.h"
#include "supervisor/planted.h"
#include "supervisor/signals.h"
#include "supervisor/streams.h"
#include "supervisor/traps.h"

#define COMMAND_ID 1

/* After a kill, output is given up once its reader has taken none for this long. */
#define DRAIN_PATIENCE (2 * SECOND)
/* A caller that asked for the kill may wait for the end without reading. */
#define DRAIN_PATIENCE_IF_ASKED (100 * MILLISECOND)

struct run {
	const struct run_request *request;
	struct report *report;
	struct loop loop;
	struct jail jail;
	struct streams streams;
	struct planted planted;
	struct gate gate;
	int signals;
	int endings; /* polls as readable while a signal that ends a command is pending */
	int caller;  /* a pidfd, or -1 */
	int control; /* or -1 */
	int listener;
	uint64_t patience;
	uint64_t began;
	uint64_t deadline;
	bool abandoned; /* nobody waits for the rest of the output */
	struct error err;
};

static bool is_running(const struct run *run)
{
	return run->report->outcome == OUTCOME_PENDING;
}

static void give_up(struct run *run)
{
	struct host_facts facts;

	if (run->jail.root < 0) {
		advice_gather(&facts);
		advice_add(&facts, &run->err);
	}
	report_failed(run->report, &run->err);
}

static void on_limits(void *context)
{
	struct run *run = context;
	int breach = is_running(run) ? limits_check(&run->jail.limits, &run->err) : BREACH_NONE;

	if (breach < 0)
		give_up(run);
	else if (breach != BREACH_NONE)
		report_killed(run->report,
		              breach == BREACH_MEMORY ? OUTCOME_MEMORY : OUTCOME_CPU_TIME);
}

static void on_timeout(void *context)
{
	struct run *run = context;

	/* A question earlier in this turn may have moved the deadline. */
	if (clock_now() >= run->deadline)
		report_killed(run->report, OUTCOME_TIMEOUT);
}

static void on_disk(void *context)
{
	struct run *run = context;
	struct limits *limits = &run->jail.limits;

	if (quota_exceeded(&limits->quota, limits->watchdog.proc, limits->scratch))
		report_killed(run->report, OUTCOME_DISK);
}

/* The whole jail stops first, since nothing watches it while the supervisor is stopped. */
static void suspend(struct run *run, bool whole_group)
{
	jail_tell(&run->jail, MESSAGE_PAUSE, 0, 1);
	terminal_restore(&run->streams.terminal);
	run->streams.terminal.suspend_typed = false;
	signals_suspend(whole_group);
	jail_tell(&run->jail, MESSAGE_PAUSE, 0, 0);
}

/* A command that stops itself must not stop the supervisor, nor lock up a raw terminal. */
static void command_suspended(struct run *run)
{
	if (run->streams.terminal.suspend_typed)
		suspend(run, true);
	else if (run->streams.terminal.raw)
		jail_tell(&run->jail, MESSAGE_SIGNAL_GROUP, COMMAND_ID, SIGCONT);
}

static void init_gone(struct run *run)
{
	if (limits_final_check(&run->jail.limits, false) == BREACH_MEMORY) {
		report_killed(run->report, OUTCOME_MEMORY);
		return;
	}
	error_set(&run->err, 0, "", "the jail's init ended unexpectedly");
	give_up(run);
}

static int take_message(struct run *run, struct message *message)
{
	int value = message->head.value;

	switch (message->head.type) {
	case MESSAGE_FAILED:
		return message_to_error(message, &run->err);
	case MESSAGE_READY:
		return jail_accept_ready(&run->jail, message, &run->err);
	case MESSAGE_NAMES:
		run->jail.names = message_take_fd(message, 0);
		return 0;
	case MESSAGE_TERMINAL:
		terminal_attach(run->report->arena, &run->streams.terminal,
		                message_take_fd(message, 0));
		return 0;
	case MESSAGE_LAUNCHED:
		run->listener = message_take_fd(message, 0);
		return 0;
	case MESSAGE_EXEC_FAILED:
		report_not_started(run->report, run->request->start->program, value);
		return 0;
	case MESSAGE_STARTED:
		run->report->started = true;
		if (run->control >= 0)
			send(run->control, "s", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
		return 0;
	case MESSAGE_TOO_LARGE:
		explain_rename(
		        text_slice(run->report->arena, (char *)message->body, message->length),
		        run->report);
		return 0;
	case MESSAGE_SUSPENDED:
		command_suspended(run);
		return 0;
	case MESSAGE_EXITED:
		if (limits_final_check(&run->jail.limits, value != 0) == BREACH_MEMORY)
			report_killed(run->report, OUTCOME_MEMORY);
		on_disk(run);
		report_ended(run->report, value);
		return 0;
	default:
		return fail(&run->err, "the jail's init sent a malformed message");
	}
}

static void on_message(void *context)
{
	struct run *run = context;
	auto_message struct message message;
	int received = message_receive(run->jail.channel, &message);

	if (received == 0) {
		init_gone(run);
	} else if (received < 0 && errno != EAGAIN) {
		error_set(&run->err, errno, "", "cannot hear from the jail's init");
		give_up(run);
	} else if (received > 0 && take_message(run, &message) < 0) {
		give_up(run);
	}
}

static void on_trap(void *context)
{
	struct run *run = context;

	if (!traps_answer(&run->jail, run->listener, &run->gate, run->report))
		fd_close(&run->listener);
}

static void on_name(void *context)
{
	struct run *run = context;

	no_network_refuse_name(&run->jail, run->report);
}

static void on_proxy(void *context)
{
	struct run *run = context;

	gateway_listen(&run->jail.gateway, run->report);
}

static void on_mounts(void *context)
{
	struct run *run = context;

	if (sentry_check(&run->jail.sentry, run->jail.plan, run->jail.root, run->report,
	                 &run->err) < 0)
		give_up(run);
}

static void on_signal(void *context)
{
	struct run *run = context;
	struct signalfd_siginfo received;
	bool ending;
	int number;

	if (read(run->signals, &received, sizeof(received)) != sizeof(received))
		return;
	number = (int)received.ssi_signo;
	if (number == SIGTSTP)
		suspend(run, false);
	else if (number == SIGWINCH && run->streams.terminal.outer >= 0)
		terminal_resize(&run->streams.terminal);
	/* A pty that is not the controlling terminal sends the command no SIGWINCH of its own. */
	if (number == SIGTSTP || (number == SIGWINCH && run->streams.terminal.keys))
		return;
	ending = signals_is_ending(number);
	if (ending)
		run->patience = MIN(run->patience, DRAIN_PATIENCE);
	/* A terminal signals the whole job, and kill one process. */
	if (is_running(run))
		jail_tell(&run->jail,
		          received.ssi_code == SI_KERNEL ? MESSAGE_SIGNAL_GROUP : MESSAGE_SIGNAL,
		          COMMAND_ID, number);
	else
		run->abandoned |= ending;
}

static void on_control(void *context)
{
	struct run *run = context;
	unsigned char number;
	ssize_t length = recv(run->control, &number, 1, MSG_DONTWAIT);

	if (length == 0 || (length < 0 && errno != EAGAIN))
		fd_close(&run->control);
	if (length <= 0)
		return;
	run->patience = DRAIN_PATIENCE_IF_ASKED;
	if (is_running(run))
		jail_tell(&run->jail, MESSAGE_SIGNAL, COMMAND_ID, number);
	else if (number == SIGKILL || number == SIGTERM)
		run->abandoned = true;
}

static void on_abandoned(void *context)
{
	struct run *run = context;

	run->abandoned = true;
	if (report_killed(run->report, OUTCOME_SIGNALED))
		run->report->message = "the jail was ended because its caller had ended";
}

/* By pidfd, since PR_SET_PDEATHSIG would fire when the caller's thread ends. */
static int watch_caller(struct run *run)
{
	pid_t caller = run->request->caller;

	/* A caller in an outer pid namespace shows as 0, and cannot be watched. */
	if (!run->request->plan->policy->process.die_with_caller.number || caller == 0)
		return 0;
	run->caller = process_open(caller);
	if (getppid() != caller)
		return fail_hint(&run->err, "use --no-die-with-caller to outlive it",
		                 "the caller has already ended");
	return run->caller < 0 ? fail_errno(&run->err, "cannot watch the caller") : 0;
}

static int begin(struct run *run)
{
	const struct run_request *request = run->request;
	uint64_t timeout = request->plan->policy->limits.timeout.number;

	if (streams_open(run->report->arena, &run->streams, &run->jail.ids, request->start,
	                 &run->err) < 0)
		return -1;
	run->report->enforced_by = limits_enforcers(&run->jail.limits);
	run->began = clock_now();
	run->deadline = timeout == VALUE_NONE ? NEVER : run->began + timeout;
	/* If init has failed already, its own message says why. */
	if (start_send(run->jail.channel, COMMAND_ID, request->start, &run->err) < 0 &&
	    run->err.number != EPIPE && run->err.number != ECONNRESET)
		return -1;
	streams_sent(&run->streams, request->start);
	return 0;
}

static bool turn(struct run *run)
{
	streams_watch(&run->streams, &run->loop);
	loop_on_fd(&run->loop, &run->signals, POLLIN, on_signal, run);
	loop_on_fd(&run->loop, &run->control, POLLIN, on_control, run);
	loop_on_fd(&run->loop, &run->caller, POLLIN, on_abandoned, run);
	if (loop_turn(&run->loop) == 0)
		return true;
	error_set(&run->err, errno, "", "cannot wait for events");
	give_up(run);
	return false;
}

static void watch_limits(struct run *run, struct loop *loop)
{
	struct limits *limits = &run->jail.limits;

	if (run->began == 0 || run->jail.root < 0)
		return;
	loop_on_fd(loop, &limits->cgroup.events, POLLPRI, on_limits, run);
	loop_on_time(loop, limits->next_check, on_limits, run);
	loop_on_time(loop, limits->quota.next_check, on_disk, run);
	loop_on_fd(loop, &run->jail.sentry.mount_table, POLLPRI, on_mounts, run);
	loop_on_time(loop, run->jail.sentry.next_check, on_mounts, run);
}

static void make_way(void *context)
{
	struct run *run = context;

	terminal_restore(&run->streams.terminal);
}

/*
 * While a question is open the limits still hold, but the streams stand still, so that the command
 * can neither read the terminal nor draw on it. So does the timeout's clock. A signal withdraws the
 * question, and is left for the main loop.
 */
static bool wait_for_answer(void *context, struct loop *loop)
{
	struct run *run = context;
	struct pollfd interruptions[] = { { run->endings, POLLIN, 0 },
		                          { run->control, POLLIN, 0 },
		                          { run->caller, POLLIN, 0 } };
	uint64_t began = clock_now();

	watch_limits(run, loop);
	for_each_of(interruption, interruptions)
		loop_on_fd(loop, &interruption->fd, POLLIN, NULL, NULL);
	if (loop_turn(loop) < 0)
		return false;
	if (run->deadline != NEVER)
		run->deadline += clock_now() - began;
	return is_running(run) && poll(interruptions, COUNT_OF(interruptions), 0) == 0;
}

static void supervise(struct run *run)
{
	do {
		loop_on_fd(&run->loop, &run->jail.channel, POLLIN, on_message, run);
		loop_on_fd(&run->loop, &run->listener, POLLIN, on_trap, run);
		watch_limits(run, &run->loop);
		loop_on_time(&run->loop, run->deadline, on_timeout, run);
		loop_on_fd(&run->loop, &run->jail.names, POLLIN, on_name, run);
		loop_on_fd(&run->loop, &run->jail.gateway.channel, POLLIN, on_proxy, run);
	} while (turn(run) && is_running(run));
	run->report->wall_time = clock_now() - run->began;
}

/* Output waits for a slow reader, unless somebody wanted the command ended. */
static uint64_t drain_patience(const struct run *run)
{
	if (run->report->outcome == OUTCOME_EXITED)
		return NEVER;
	return run->report->outcome == OUTCOME_SIGNALED ? run->patience
	                                                : MIN(run->patience, DRAIN_PATIENCE);
}

/* Returns whether all of the output was delivered. */
static bool drain(struct run *run)
{
	uint64_t patience = drain_patience(run);
	uint64_t deadline = NEVER;
	uint64_t before = UINT64_MAX;
	uint64_t delivered;

	streams_drain(&run->streams);
	while (streams_flowing(&run->streams, &delivered)) {
		if (patience != NEVER && delivered != before)
			deadline = clock_now() + patience;
		before = delivered;
		loop_on_time(&run->loop, deadline, on_abandoned, run);
		if (run->abandoned || !turn(run))
			return false;
	}
	return true;
}

static uint64_t microseconds(struct timeval time)
{
	return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_usec;
}

static void add_usage(const struct jail *jail, struct report *report)
{
	const struct rusage *usage = &jail->usage;

	report->cpu_time = MAX(microseconds(usage->ru_utime) + microseconds(usage->ru_stime),
	                       jail->limits.last.cpu);
	report->peak_memory = jail->limits.peak_is_exact ? jail->limits.peak_memory
	                                                 : MAX((uint64_t)usage->ru_maxrss * KIB,
	                                                       jail->limits.peak_memory);
}

static void explain(struct run *run)
{
	const struct plan *plan = run->jail.plan;
	struct report *report = run->report;
	const char *output =
	        report->exit_code != 0 ? streams_error_tail(report->arena, &run->streams) : "";

	explain_limits(&run->jail, output, report);
	if (report->outcome == OUTCOME_NOT_FOUND)
		explain_missing_program(plan, run->request->start->program, report);
	else
		explain_output(plan, output, report);
	planted_check(&run->planted, report);
}

static void run_in_jail(struct run *run)
{
	planted_begin(&run->planted, run->jail.plan);
	if (begin(run) == 0)
		supervise(run);
	else
		give_up(run);
	if (run->report->exit_code != 0)
		no_network_check_routes(&run->jail, run->report);
	jail_destroy(&run->jail, run->report);
	if (!drain(run) && run->report->exit_code == 0) {
		error_set(&run->err, 0, "",
		          "jail was ended before all of the command's output had been read");
		report_failed(run->report, &run->err);
	}
	if (streams_close(&run->streams, &run->err) < 0)
		report_failed(run->report, &run->err);
	add_usage(&run->jail, run->report);
	explain(run);
}

void run_command(const struct run_request *request, struct report *report)
{
	const struct plan *plan = request->plan;
	struct run run = { .endings = -1,
		           .deadline = NEVER,
		           .request = request,
		           .report = report,
		           .control = request->control,
		           .patience = NEVER,
		           .caller = -1,
		           .listener = -1 };

	run.gate = (struct gate){ .plan = plan,
		                  .approver = { request->approver, plan->approver,
		                                plan->policy->approval.prompt.number, make_way,
		                                wait_for_answer, &run } };
	run.signals = signals_open(&run.endings, &run.err);
	if (run.signals < 0 || watch_caller(&run) < 0) {
		give_up(&run);
	} else if (!gate_admit_command(&run.gate, request->start->program, &request->start->argv,
	                               report)) {
		report_denied(report);
	} else if (jail_create(&run.jail, request->plan, request->title, &run.err) < 0) {
		give_up(&run);
		jail_destroy(&run.jail, report);
	} else {
		run_in_jail(&run);
	}
	fd_close(&run.listener);
	fd_close(&run.caller);
	fd_close(&run.signals);
	fd_close(&run.endings);
	arena_release(&run.loop.arena);
}
