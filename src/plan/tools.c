#include "plan/tools.h"

#include <glob.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/path.h"
#include "plan/grants.h"
#include "plan/installation.h"
#include "plan/nodes.h"

#define INTERPRETERS_MAX 4 /* a script's, then that one's, and so on */
#define LIST_MAX MIB

struct search {
	struct plan *plan;
	const struct value *rule;
	struct strings folders; /* of the caller's PATH */
	bool *used;             /* for each of them */
	bool has_python;
};

/* A relative folder would depend on where the command is, so it is left out. */
static struct strings path_folders(struct arena *arena)
{
	struct strings all = text_split(arena, getenv("PATH") ?: "", ":");
	struct strings absolute = { 0 };

	for_each(folder, &all)
		if ((*folder)[0] == '/')
			vector_push(arena, &absolute, *folder);
	return absolute;
}

static bool is_program(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mode & 0111;
}

const char *tools_find(struct arena *arena, const char *name)
{
	struct strings folders = path_folders(arena);

	for_each(folder, &folders)
		if (is_program(path_join(arena, *folder, name)))
			return path_join(arena, *folder, name);
	return NULL;
}

static bool add_named(struct search *search, const char *name, int depth);

static void add_program(struct search *search, const struct lookup *program, int depth)
{
	struct arena *arena = search->plan->arena;
	struct lookup interpreter;
	struct strings words;
	char start[256];

	installation_add(search->plan, program, search->rule);
	search->has_python |= text_after(path_name(program->file.path), "python") != NULL;
	if (depth == INTERPRETERS_MAX ||
	    file_peek(AT_FDCWD, program->file.path, start, sizeof(start)) < 0 ||
	    !text_after(start, "#!"))
		return;
	words = text_split(arena, text_slice(arena, start + 2, strcspn(start + 2, "\n")), " \t");
	if (words.count > 1 && text_equal(path_name(words.items[0]), "env")) {
		const char *name =
		        words.items[words.count > 2 && text_equal(words.items[1], "-S") ? 2 : 1];

		/* The system's shell will do, and saves a search. */
		if (!strchr(name, '/') && !text_among(name, "sh bash"))
			add_named(search, name, depth + 1);
	} else if (words.count > 0 && words.items[0][0] == '/' &&
	           lookup_path(arena, words.items[0], &interpreter) == 0 &&
	           installation_is_trusted(search->plan, &interpreter)) {
		add_program(search, &interpreter, depth + 1);
	}
}

static bool is_in_folder(struct search *search, const char *folder, const struct host_file *program)
{
	struct lookup own;
	const char *path = path_join(search->plan->arena, folder, path_name(program->path));

	return is_program(path) && lookup_path(search->plan->arena, path, &own) == 0 &&
	       installation_is_trusted(search->plan, &own) &&
	       text_equal(own.file.path, program->path);
}

/* The caller's own programs are those on the PATH and those in conda's list of environments. */
static bool is_callers_own(struct search *search, const struct host_file *program)
{
	struct arena *arena = search->plan->arena;
	const char *list =
	        path_join(arena, search->plan->caller.home ?: "/", ".conda/environments.txt");
	struct strings environments = { 0 };

	for_each(folder, &search->folders)
		if (is_in_folder(search, *folder, program))
			return true;
	if (!plan_untrusted(search->plan, list))
		environments =
		        text_split(arena, file_read(arena, AT_FDCWD, list, LIST_MAX) ?: "", "\n");
	for_each(prefix, &environments)
		if ((*prefix)[0] == '/' &&
		    is_in_folder(search, path_join(arena, *prefix, "bin"), program))
			return true;
	return false;
}

/* A way that enters a folder only to leave it again would show inside that the folder exists. */
static bool makes_detour(const struct lookup *lookup)
{
	const char *link = "/";

	for_each(step, &lookup->steps) {
		if (step->link)
			link = step->file.path;
		else if (!path_within(link, step->file.path))
			return true;
	}
	return false;
}

/* What a jailed command may have written can pick one of the caller's Pythons, and nothing else. */
static void add_chosen_python(struct search *search, const char *path)
{
	struct lookup program;

	if (!is_program(path) || lookup_path(search->plan->arena, path, &program) < 0 ||
	    !text_after(path_name(program.file.path), "python") || makes_detour(&program) ||
	    !is_callers_own(search, &program.file))
		return;
	/* Taken as it is, a detour through a virtualenv outside would bring that one in too. */
	nodes_add_way(search->plan, &program);
	program.steps.count = 0;
	installation_add(search->plan, &program, search->rule);
}

static void add_workspace_venv(struct search *search, const char *folder)
{
	struct arena *arena = search->plan->arena;
	const char *home = installation_venv_home(arena, folder);

	add_chosen_python(search, path_join(arena, folder, "bin/python"));
	/* One made with --copies has no link to follow. */
	if (home)
		add_chosen_python(search, path_join(arena, home, "python3"));
}

static bool add_named(struct search *search, const char *name, int depth)
{
	struct plan *plan = search->plan;
	bool found = false;

	for (size_t i = 0; i < search->folders.count; i++) {
		const char *path = path_join(plan->arena, search->folders.items[i], name);
		struct lookup program;

		if (!is_program(path) || lookup_path(plan->arena, path, &program) < 0)
			continue;
		search->used[i] = found = true;
		if (installation_is_trusted(plan, &program)) {
			add_program(search, &program, depth);
			break;
		}
		/* An activated virtualenv in the workspace is there already. The search goes on. */
		add_workspace_venv(search, path_parent(plan->arena, search->folders.items[i]));
	}
	return found;
}

/* With these, a virtualenv anywhere in the workspace finds its base without being read. */
static void add_python_stores(struct search *search)
{
	static const char *const usual_venvs[] = { ".venv", "venv", "env" };
	struct plan *plan = search->plan;
	struct arena *arena = plan->arena;
	const char *data = installation_folder(plan, "XDG_DATA_HOME", ".local/share");
	const char *uv = getenv("UV_PYTHON_INSTALL_DIR") ?: path_join(arena, data, "uv/python");
	glob_t user_sites = { 0 };

	installation_add_path(
	        plan,
	        path_join(arena, installation_folder(plan, "PYENV_ROOT", ".pyenv"), "versions"),
	        search->rule);
	if (uv[0] == '/' && installation_add_path(plan, uv, search->rule))
		grants_link_into_home(plan, uv);
	/* What pip install --user has installed. */
	glob(path_join(arena, installation_folder(plan, "PYTHONUSERBASE", ".local"),
	               "lib/python3*"),
	     0, NULL, &user_sites);
	for (size_t i = 0; i < user_sites.gl_pathc; i++)
		if (installation_add_path(plan, user_sites.gl_pathv[i], search->rule))
			grants_link_into_home(plan, text_copy(arena, user_sites.gl_pathv[i]));
	globfree(&user_sites);
	for_each_of(name, usual_venvs)
		if (plan->workspace.path)
			add_workspace_venv(search, path_join(arena, plan->workspace.path, *name));
}

static bool is_system_folder(struct arena *arena, const char *folder)
{
	return strstr(":" JAIL_PATH ":", text_format(arena, ":%s:", folder));
}

/* Ahead of the system's folders, and in the caller's order. */
static void extend_path(const struct search *search)
{
	struct plan *plan = search->plan;

	for (size_t i = 0; i < search->folders.count; i++) {
		const char *folder = path_normal(plan->arena, search->folders.items[i]);
		const char *rest =
		        plan->workspace.path ? path_within(folder, plan->workspace.path) : NULL;

		if (rest)
			folder = path_join(plan->arena, plan->workspace_inside, rest);
		if (search->used[i] && !is_system_folder(plan->arena, folder) &&
		    !strings_contain(&plan->tool_folders, folder))
			vector_push(plan->arena, &plan->tool_folders, folder);
	}
}

int tools_add(struct plan *plan, struct error *err)
{
	struct search search = { .plan = plan, .folders = path_folders(plan->arena) };

	search.used = arena_alloc(plan->arena, search.folders.count, sizeof(*search.used));
	for_each(rule, &plan->policy->filesystem.tools) {
		bool had_python = search.has_python;

		search.rule = rule;
		/* A profile serves many machines, so it may name tools that this one lacks. */
		if (!add_named(&search, rule->text, 0) && rule->origin.line == 0) {
			error_set(err, 0, "install it, or add its folder to PATH",
			          "there is no program \"%s\" on your PATH", rule->text);
			return fail_at(err, rule->origin);
		}
		search.has_python |= text_after(rule->text, "python") != NULL;
		if (search.has_python && !had_python)
			add_python_stores(&search);
	}
	extend_path(&search);
	return 0;
}
