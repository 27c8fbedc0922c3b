/* jail run */
#include "supervisor/run.h"

#include "base/fd.h"
#include "cli/cli.h"
#include "cli/report_file.h"
#include "plan/grants.h"
#include "policy/environment.h"
#include "policy/load.h"
#include "supervisor/streams.h"

struct job {
	const struct invocation *invocation;
	const char *report_path; /* NULL once it has been tried */
	int report_file;
	int report_fd;
	int control;
	struct policy policy;
	struct plan plan;
	struct start start;
};

/* Before jail opens anything, so that each number is the caller's. */
static int take_descriptors(struct job *job, struct error *err)
{
	const char *report = cli_option(job->invocation, OPTION_REPORT_FD);
	const char *control = cli_option(job->invocation, OPTION_CONTROL_FD);
	int report_fd = -1;
	int fd;

	if (report && cli_parse_fd(OPTION_REPORT_FD, report, &report_fd, err) < 0)
		return -1;
	if (report && (fcntl(report_fd, F_GETFL) & O_ACCMODE) == O_RDONLY)
		return fail_hint(err, "open it for writing",
		                 "--report-fd: descriptor %d is read-only", report_fd);
	job->report_fd = report_fd;
	fd = job->report_path ? report_file_descriptor(job->report_path) : -1;
	if (fd >= 0) {
		job->report_path = NULL;
		job->report_file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
		if (job->report_file < 0)
			return fail_errno(err, "--report: cannot use descriptor %d", fd);
	}
	if (control && cli_parse_fd(OPTION_CONTROL_FD, control, &job->control, err) < 0)
		return -1;
	for_each(text, &job->invocation->options[OPTION_PASS_FD]) {
		if (cli_parse_fd(OPTION_PASS_FD, *text, &fd, err) < 0)
			return -1;
		if (fd > STDERR_FILENO && (fd == report_fd || fd == job->control))
			return fail_hint(
			        err, "give the report a descriptor of its own",
			        "--pass-fd: the command could forge the report on descriptor %d",
			        fd);
		if (fd > STDERR_FILENO && streams_pass(&job->start, fd, err) < 0)
			return fail_within(err, "--pass-fd");
	}
	/* A copy, since the supervisor lets go of a standard stream that the command has closed. */
	if (report_fd == STDIN_FILENO || report_fd == STDOUT_FILENO)
		job->report_fd = fcntl(report_fd, F_DUPFD_CLOEXEC, 0);
	return 0;
}

/* plan is NULL after a refusal. */
static int open_report_file(struct job *job, const struct plan *plan, struct error *err)
{
	const char *path = job->report_path;

	job->report_path = NULL;
	if (path)
		job->report_file = report_file_open(job->invocation->arena, plan, path, err);
	return path && job->report_file < 0 ? -1 : 0;
}

/* Returns the paths of the reports that are files. */
static struct strings report_paths(const struct job *job)
{
	const int fds[] = { job->report_file, job->report_fd };
	struct arena *arena = job->invocation->arena;
	struct strings paths = { 0 };

	for_each_of(fd, fds) {
		struct stat status;
		bool is_file =
		        fstat(*fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 0;
		const char *path = is_file ? file_link(arena, AT_FDCWD, fd_path(*fd).text) : NULL;

		if (path)
			vector_push(arena, &paths, path);
	}
	return paths;
}

static int make_plan(struct job *job, struct error *err)
{
	struct arena *arena = job->invocation->arena;
	struct plan_request request = { .policy = &job->policy, .asks_tools = true };

	/* Only sound settings get anything created. The plan then needs the new inodes. */
	if (job->report_path || job->policy.filesystem.write.count > 0) {
		if (plan_resolve(arena, (struct plan_request){ .policy = &job->policy }, &job->plan,
		                 err) < 0 ||
		    grants_create_folders(&job->plan, err) < 0 ||
		    open_report_file(job, &job->plan, err) < 0)
			return -1;
	}
	request.reports = report_paths(job);
	return plan_resolve(arena, request, &job->plan, err);
}

static void describe_command(struct job *job)
{
	const struct invocation *invocation = job->invocation;
	struct start *start = &job->start;

	start->program = invocation->operands.items[0];
	start->folder = job->plan.workdir;
	for_each(word, &invocation->operands)
		vector_push(invocation->arena, &start->argv, *word);
	start->argv.items[0] = cli_option(invocation, OPTION_ARGV0) ?: start->program;
	if (!cli_option(invocation, OPTION_EXACT_ENV))
		start->env = job->plan.env;
	for_each(variable, &job->policy.env.set)
		environment_put(invocation->arena, &start->env, variable->text);
}

static int prepare(struct job *job, struct error *err)
{
	const struct invocation *invocation = job->invocation;
	int result = take_descriptors(job, err);

	if (invocation->bad_usage) {
		*err = *invocation->bad_usage;
		return -1;
	}
	if (result < 0)
		return -1;
	if (invocation->operands.count == 0)
		return fail_hint(err, "write jail run [OPTION...] CMD [ARG...]",
		                 "no command to run was given");
	if (policy_load(invocation->arena, &invocation->settings, &job->policy, err) < 0 ||
	    make_plan(job, err) < 0)
		return -1;
	describe_command(job);
	return 0;
}

static void explain(const struct report *report, bool quiet)
{
	if (report->error.cause[0] != '\0' && (!quiet || report->outcome == OUTCOME_ERROR))
		cli_refuse(&report->error);
	if (quiet)
		return;
	for_each(denial, &report->denials)
		if (report->exit_code != 0)
			cli_say("%s%s%s", denial->message,
			        denial->remedy ? "; to allow it, use " : "", denial->remedy ?: "");
	for_each(warning, &report->warnings)
		cli_say("warning: %s", *warning);
}

static int deliver(int fd, const struct report *report)
{
	if (fd < 0 || json_write(fd, report_json(report), 0) == 0)
		return 0;
	cli_say("cannot write the report: %s", strerror(errno));
	return -1;
}

static int run(const struct invocation *invocation)
{
	struct job job = { invocation, cli_option(invocation, OPTION_REPORT), .report_file = -1,
		           .report_fd = -1, .control = -1 };
	struct report report = { .arena = invocation->arena };
	struct error err;
	int failures = 0;

	if (prepare(&job, &err) == 0)
		run_command(&(struct run_request){ &job.plan, &invocation->title, &job.start,
		                                   job.control, invocation->caller },
		            &report);
	else
		report_failed(&report, &err);
	/* A controller raises a failure to start in its own way. */
	if (report.started || job.control < 0 || job.report_fd < 0)
		explain(&report, cli_option(invocation, OPTION_QUIET));
	if (open_report_file(&job, NULL, &err) < 0)
		cli_refuse(&err);
	failures += deliver(job.report_file, &report);
	failures += deliver(job.report_fd, &report);
	return failures ? EXIT_REFUSED : report.exit_code;
}

const struct command run_cli = {
	.name = "run",
	.operands = "[--] CMD [ARG...]",
	.summary = "Run one command in a fresh jail",
	.takes_settings = true,
	.wraps_command = true,
	.options = OPTION_BIT(OPTION_REPORT) | OPTION_BIT(OPTION_REPORT_FD) |
	           OPTION_BIT(OPTION_PASS_FD) | OPTION_BIT(OPTION_ARGS_FD) |
	           OPTION_BIT(OPTION_CONTROL_FD) | OPTION_BIT(OPTION_ARGV0) |
	           OPTION_BIT(OPTION_EXACT_ENV) | OPTION_BIT(OPTION_QUIET),
	.run = run,
};
