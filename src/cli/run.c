/* jail run */
#include "supervisor/run.h"

#include "base/fd.h"
#include "cli/cli.h"
#include "cli/descriptors.h"
#include "cli/report_file.h"
#include "cli/review.h"
#include "plan/grants.h"
#include "policy/environment.h"
#include "policy/load.h"

struct job {
	const struct invocation *invocation;
	const char *report_path; /* NULL once it has been tried */
	int report_file;
	struct descriptors fds;
	struct policy policy;
	struct plan plan;
	struct set changes;
	struct start start;
};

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
	const int fds[] = { job->report_file, job->fds.report, job->fds.named_report };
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

static int choose_changes(const struct job *job, struct plan_request *request, struct error *err)
{
	struct arena *arena = job->invocation->arena;
	struct caller caller;

	request->changes = cli_option(job->invocation, OPTION_CHANGES);
	if (job->policy.workspace.mode.number != WORKSPACE_COPY)
		return request->changes ? fail_hint(err, "add --workspace-mode copy",
		                                    "--changes: only copy mode has a change set")
		                        : 0;
	caller_describe(arena, &caller);
	request->changes = request->changes ?: set_fresh_path(arena, caller.home);
	return request->changes ? 0
	                        : fail_hint(err, "name a folder with --changes, or set HOME",
	                                    "there is no place for the change set");
}

/* Only sound settings get anything created. */
static int create_files(struct job *job, struct plan_request request, struct error *err)
{
	struct arena *arena = job->invocation->arena;
	struct plan *plan = &job->plan;

	if (plan_resolve(arena, request, plan, err) < 0 || grants_create_folders(plan, err) < 0 ||
	    open_report_file(job, plan, err) < 0)
		return -1;
	if (request.changes && set_begin_run(arena, plan->changes.source.path, plan->workspace.path,
	                                     &job->changes, err) < 0) {
		set_close(&job->changes);
		return -1;
	}
	return 0;
}

static int make_plan(struct job *job, struct error *err)
{
	struct plan_request request = { .policy = &job->policy };

	if (choose_changes(job, &request, err) < 0)
		return -1;
	/* What is created has an inode only afterwards, so the plan is then made again. */
	if ((job->report_path || request.changes || job->policy.filesystem.write.count > 0) &&
	    create_files(job, request, err) < 0)
		return -1;
	request.asks_tools = true;
	request.reports = report_paths(job);
	return plan_resolve(job->invocation->arena, request, &job->plan, err);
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
	int result = descriptors_take(invocation, &job->fds, &job->start, err);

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

static void review(struct job *job, struct report *report)
{
	bool driven = job->fds.control >= 0;
	bool may_ask = !driven && job->policy.approval.prompt.number;
	struct error err;
	bool kept;

	if (job->changes.folder < 0)
		return;
	if (review_after_run(&job->changes, may_ask, driven, &kept, &err) < 0) {
		cli_refuse(&err);
		report_failed(report, &err);
	}
	report->changes = kept ? job->changes.path : NULL;
	set_close(&job->changes);
}

static int run(const struct invocation *invocation)
{
	const char *report_path = cli_option(invocation, OPTION_REPORT);
	struct job job = { invocation,
		           report_path && report_file_descriptor(report_path) < 0 ? report_path
		                                                                  : NULL,
		           -1, .changes = SET_CLOSED };
	struct report report = { .arena = invocation->arena };
	struct error err;
	int failures = 0;

	if (prepare(&job, &err) == 0)
		run_command(&(struct run_request){ &job.plan, &invocation->title, &job.start,
		                                   job.fds.control, job.fds.approver,
		                                   invocation->caller },
		            &report);
	else
		report_failed(&report, &err);
	/* A controller raises a failure to start in its own way. */
	if (report.started || job.fds.control < 0 || job.fds.report < 0)
		explain(&report, cli_option(invocation, OPTION_QUIET));
	review(&job, &report);
	if (open_report_file(&job, NULL, &err) < 0)
		cli_refuse(&err);
	failures += deliver(job.report_file, &report);
	failures += deliver(job.fds.named_report, &report);
	failures += deliver(job.fds.report, &report);
	return failures ? EXIT_REFUSED : report.exit_code;
}

const struct command run_cli = {
	.name = "run",
	.operands = "[--] CMD [ARG...]",
	.summary = "Run one command in a fresh jail",
	.takes_settings = true,
	.wraps_command = true,
	.options = OPTION_BIT(OPTION_CHANGES) | OPTION_BIT(OPTION_APPROVE_FD) |
	           OPTION_BIT(OPTION_REPORT) | OPTION_BIT(OPTION_REPORT_FD) |
	           OPTION_BIT(OPTION_PASS_FD) | OPTION_BIT(OPTION_ARGS_FD) |
	           OPTION_BIT(OPTION_CONTROL_FD) | OPTION_BIT(OPTION_ARGV0) |
	           OPTION_BIT(OPTION_EXACT_ENV) | OPTION_BIT(OPTION_QUIET),
	.run = run,
};
