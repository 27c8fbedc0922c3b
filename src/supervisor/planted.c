#include "supervisor/planted.h"

#include <glob.h>

#include "base/fd.h"
#include "base/path.h"
#include "plan/git_config.h"
#include "plan/nodes.h"
#include "supervisor/gitlinks.h"

#define INDEX_MAX (256 * MIB)
#define RUNS_A_PROGRAM "can make git on the host run a program"

/* In a repository. commondir redirects git to another config, and a rebase's list holds commands.
 */
static const char *const git_files[] = {
	"config",
	"config.worktree",
	"commondir",
	"hooks/*",
	"rebase-merge/git-rebase-todo",
	"worktrees/*/{config.worktree,commondir,rebase-merge/git-rebase-todo}",
	"modules/{*,*/*,*/*/*}/{config,commondir,hooks/*}",
};

static const char *literal(struct arena *arena, const char *path)
{
	struct buffer pattern = buffer_new(arena);

	for (; *path; path++) {
		if (strchr("*?[]{}\\,", *path))
			buffer_add(&pattern, "\\", 1);
		buffer_add(&pattern, path, 1);
	}
	return pattern.data;
}

/* A guard's file changes only at the host's hands. */
static bool is_guarded(const struct plan *plan, const char *path)
{
	for_each(node, &plan->nodes)
		if (node->kind > NODE_PIN && node->source.path &&
		    path_within(path, node->source.path))
			return true;
	return !plan_untrusted(plan, path);
}

static void add_pattern(struct planted *planted, const char *folder, const char *pattern)
{
	struct arena *arena = planted->plan->arena;
	const char *stem =
	        path_join(arena, folder, text_slice(arena, pattern, strcspn(pattern, "/*")));

	if (!is_guarded(planted->plan,
	                path_normal(arena, text_format(arena, "%s%s", stem,
	                                               pattern[0] == '*' ? "/x" : ""))))
		vector_push(arena, &planted->patterns,
		            path_join(arena, literal(arena, folder), pattern));
}

/* Each line is "inode time path". */
static struct strings survey(const struct planted *planted)
{
	struct arena *arena = planted->plan->arena;
	struct strings lines = { 0 };

	for_each(pattern, &planted->patterns) {
		glob_t found = { 0 };
		struct stat status;

		glob(*pattern, GLOB_BRACE, NULL, &found);
		for (size_t i = 0; i < found.gl_pathc; i++)
			if (!text_ends_with(found.gl_pathv[i], ".sample") &&
			    stat(found.gl_pathv[i], &status) == 0)
				vector_push(arena, &lines,
				            text_format(arena, "%ju %jd.%ld %s",
				                        (uintmax_t)status.st_ino,
				                        (intmax_t)status.st_ctim.tv_sec,
				                        status.st_ctim.tv_nsec, found.gl_pathv[i]));
		globfree(&found);
	}
	return lines;
}

void planted_begin(struct planted *planted, const struct plan *plan)
{
	struct git_config config = { .arena = plan->arena,
		                     .home = plan->caller.home,
		                     .repository = plan->git.own };
	const char *hooks;

	*planted = (struct planted){ .plan = plan };
	if (!plan->workspace.path || plan->policy->workspace.mode.number != WORKSPACE_WRITE)
		return;
	/* The clock that file systems stamp files by. */
	clock_gettime(CLOCK_REALTIME_COARSE, &planted->began);
	git_config_read(&config, path_join(plan->arena, plan->git.repository, "config"));
	planted->hash_size =
	        text_equal(git_config_get(&config, "extensions.objectformat") ?: "", "sha256") ? 32
	                                                                                       : 20;
	for_each_of(pattern, git_files)
		add_pattern(planted, plan->git.repository, *pattern);
	for (size_t i = 1; i < config.files.count; i++)
		add_pattern(planted, path_normal(plan->arena, config.files.items[i]), "");
	hooks = git_config_get(&config, "core.hookspath");
	if (hooks)
		add_pattern(planted, path_join(plan->arena, plan->workspace.path, hooks), "*");
	planted->before = survey(planted);
}

static bool changed_since(const char *path, struct timespec began)
{
	struct stat status;

	return lstat(path, &status) == 0 &&
	       (status.st_ctim.tv_sec > began.tv_sec ||
	        (status.st_ctim.tv_sec == began.tv_sec && status.st_ctim.tv_nsec >= began.tv_nsec));
}

static void check_nested_repositories(const struct planted *planted, struct report *report)
{
	const struct plan *plan = planted->plan;
	auto_arena struct arena arena = { 0 };
	const char *index = path_join(&arena, plan->git.own, "index");
	struct buffer bytes = buffer_new(&arena);
	auto_close int fd = -1;
	struct strings paths;
	struct stat status;

	if (!changed_since(index, planted->began) ||
	    (fd = fd_open(AT_FDCWD, index, O_RDONLY | O_NONBLOCK, RESOLVE_NO_SYMLINKS)) < 0)
		return;
	fd_read_all(fd, INDEX_MAX, &bytes);
	paths = gitlinks_parse(&arena, (unsigned char *)bytes.data, bytes.length,
	                       planted->hash_size);
	for_each(path, &paths) {
		const char *nested = text_format(&arena, "%s/%s/.git", plan->workspace.path, *path);

		if (lstat(nested, &status) == 0 && S_ISDIR(status.st_mode))
			nested = path_join(&arena, nested, "config");
		if (changed_since(nested, planted->began))
			report_warn(
			        report,
			        text_format(&arena,
			                    "%s was written during the run, and " RUNS_A_PROGRAM,
			                    nested));
	}
}

void planted_check(const struct planted *planted, struct report *report)
{
	const struct plan *plan = planted->plan;
	struct strings after = survey(planted);
	struct stat status;

	for_each(path, &plan->absent_guards)
		if (lstat(*path, &status) == 0)
			report_warn(
			        report,
			        text_format(plan->arena,
			                    "%s appeared during the run, too late to be protected",
			                    *path));
	for_each(line, &after) {
		const char *path = strchr(*line, '/');

		if (!strings_contain(&planted->before, *line) &&
		    !strings_contain(&plan->absent_guards, path))
			report_warn(
			        report,
			        text_format(plan->arena,
			                    "%s was written during the run, and " RUNS_A_PROGRAM,
			                    path));
	}
	if (planted->hash_size == 0)
		return;
	if (strings_contain(&plan->absent_guards,
	                    path_join(plan->arena, plan->workspace.path, ".git/config")) &&
	    lstat(plan->git.own, &status) == 0 && !S_ISDIR(status.st_mode))
		report_warn(report, text_format(plan->arena,
		                                "%s appeared during the run, and " RUNS_A_PROGRAM,
		                                plan->git.own));
	check_nested_repositories(planted, report);
}
