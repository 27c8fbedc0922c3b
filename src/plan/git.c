#include "plan/git.h"

#include <limits.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/path.h"
#include "plan/git_config.h"
#include "plan/grants.h"
#include "plan/installation.h"
#include "plan/nodes.h"

/* Follows a path that is relative to folder. A NULL path leads nowhere. */
static bool follow(struct arena *arena, const char *folder, const char *path, struct lookup *lookup)
{
	return path &&
	       lookup_path(arena, path_join(arena, folder, text_trim(arena, path)), lookup) == 0;
}

static bool leads_to(struct arena *arena, const char *folder, const char *path,
                     const char *destination)
{
	struct lookup lookup;

	return follow(arena, folder, path, &lookup) && text_equal(lookup.file.path, destination);
}

/* Returns the repository that a worktree's or submodule's own folder belongs to, if it points back.
 */
static const char *repository_pointing_back(const struct plan *plan, const char *own,
                                            const char *dot_git)
{
	struct arena *arena = plan->arena;
	struct git_config config = { .arena = arena };
	const char *worktrees = path_parent(arena, own);

	if (text_equal(path_name(worktrees), "worktrees") &&
	    leads_to(arena, own,
	             file_read(arena, AT_FDCWD, path_join(arena, own, "gitdir"), PATH_MAX),
	             dot_git))
		return path_parent(arena, worktrees);
	if (!strstr(own, "/modules/"))
		return NULL;
	git_config_read(&config, path_join(arena, own, "config"));
	return leads_to(arena, own, git_config_get(&config, "core.worktree"), plan->workspace.path)
	               ? own
	               : NULL;
}

static bool grant_repository(struct plan *plan, const struct lookup *own, const char *path)
{
	struct arena *arena = plan->arena;
	bool writable = plan->policy->workspace.mode.number == WORKSPACE_WRITE;
	struct lookup repository;

	if (!installation_is_trusted(plan, own) || !follow(arena, path, "objects", &repository) ||
	    !follow(arena, path, "", &repository) || repository.file.uid != plan->workspace.uid ||
	    path_within(plan->workspace.path, path) ||
	    caller_objection(arena, &plan->caller, &repository.file, writable))
		return false;
	nodes_add_way(plan, own);
	grants_add_found(plan, &repository, writable, &plan->policy->workspace.path);
	vector_push(arena, &plan->untrusted, path);
	return true;
}

/* The .git file is the command's to write, so only the repository's word counts. */
static void add_linked_repository(struct plan *plan, const char *dot_git)
{
	struct arena *arena = plan->arena;
	const char *pointer = file_read(arena, AT_FDCWD, dot_git, PATH_MAX);
	const char *path;
	struct lookup own;

	if (!follow(arena, plan->workspace.path, pointer ? text_after(pointer, "gitdir:") : NULL,
	            &own) ||
	    path_within(own.file.path, plan->workspace.path))
		return;
	path = repository_pointing_back(plan, own.file.path, dot_git);
	/* One that a write grant shows already needs its guards all the same. */
	if (!path || (!plan_untrusted(plan, own.file.path) && !grant_repository(plan, &own, path)))
		return;
	plan->git.repository = path;
	plan->git.own = own.file.path;
}

static void add_field(struct buffer *text, const char *key, const char *value)
{
	if (!value)
		return;
	buffer_format(text, "\t%s = \"", key);
	for (; *value && *value != '\n'; value++)
		buffer_format(text, "%s%c", strchr("\"\\", *value) ? "\\" : "", *value);
	buffer_format(text, "\"\n");
}

/* The rest of the caller's configuration stays outside: it can hold tokens. */
static void add_identity(struct plan *plan)
{
	struct arena *arena = plan->arena;
	struct git_config config = { .arena = arena,
		                     .home = plan->caller.home,
		                     .repository = plan->git.own };
	const char *global = getenv("GIT_CONFIG_GLOBAL");
	struct buffer fields = buffer_new(arena);

	git_config_read(&config, "/etc/gitconfig");
	if (global) {
		git_config_read(&config, global);
	} else if (plan->caller.home) {
		git_config_read(&config,
		                path_join(arena,
		                          installation_folder(plan, "XDG_CONFIG_HOME", ".config"),
		                          "git/config"));
		git_config_read(&config, path_join(arena, plan->caller.home, ".gitconfig"));
	}
	add_field(&fields, "name",
	          getenv("GIT_AUTHOR_NAME") ?: git_config_get(&config, "user.name"));
	add_field(&fields, "email",
	          getenv("GIT_AUTHOR_EMAIL") ?: git_config_get(&config, "user.email"));
	if (fields.length > 0)
		nodes_add_file(plan, JAIL_HOME "/.gitconfig",
		               text_format(arena, "[user]\n%s", fields.data));
}

void git_add(struct plan *plan)
{
	if (plan->workspace.path) {
		const char *dot_git = path_join(plan->arena, plan->workspace.path, ".git");
		struct host_file file;

		plan->git.repository = plan->git.own = dot_git;
		if (lookup_file(dot_git, &file) == 0 && S_ISREG(file.mode))
			add_linked_repository(plan, dot_git);
	}
	add_identity(plan);
}
