#include "plan/installation.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/fd.h"
#include "base/path.h"
#include "plan/grants.h"
#include "plan/nodes.h"
#include "policy/environment.h"

/*
 * A prefix is never mounted whole, since credentials lie at its top or in its etc: .condarc,
 * credentials.toml, pip.conf, npmrc.
 */
#define PREFIX_PARTS \
	"bin sbin lib lib32 lib64 libexec include share pyvenv.cfg conda-meta ssl compiler_compat"
#define GO_PARTS "pkg src api go.env VERSION"
#define JAVA_PARTS "conf jmods release jre"
#define MAVEN_PARTS "boot conf/logging"
#define SHIM_PARTS "shims bin libexec plugins pyenv.d rbenv.d nodenv.d versions version"

#define CONFIG_MAX (64 * KIB)

bool installation_is_trusted(const struct plan *plan, const struct lookup *lookup)
{
	for_each(step, &lookup->steps)
		if (plan_untrusted(plan, step->file.path))
			return false;
	return !plan_untrusted(plan, lookup->file.path);
}

const char *installation_folder(const struct plan *plan, const char *variable, const char *in_home)
{
	const char *named = getenv(variable);

	if (named && named[0] == '/')
		return named;
	return path_join(plan->arena, plan->caller.home ?: "/nonexistent", in_home);
}

static bool is_added(const struct plan *plan, const char *path)
{
	for_each(node, &plan->nodes)
		if (node->kind == NODE_BIND && text_equal(node->path, node->source.path) &&
		    path_within(path, node->path))
			return true;
	return false;
}

static void add_found(struct plan *plan, const struct lookup *lookup, const struct value *rule)
{
	if (is_added(plan, lookup->file.path))
		nodes_add_way(plan, lookup);
	else if (!caller_objection(plan->arena, &plan->caller, &lookup->file, false))
		grants_add_found(plan, lookup, false, rule);
}

bool installation_add_path(struct plan *plan, const char *path, const struct value *rule)
{
	struct lookup lookup;

	if (access(path, F_OK) < 0 || lookup_path(plan->arena, path, &lookup) < 0 ||
	    !installation_is_trusted(plan, &lookup))
		return false;
	add_found(plan, &lookup, rule);
	return true;
}

static bool has(struct arena *arena, const char *folder, const char *name)
{
	return access(path_join(arena, folder, name), F_OK) == 0;
}

static void add_parts(struct plan *plan, const char *folder, const char *parts,
                      const struct value *rule)
{
	struct strings names = text_split(plan->arena, parts, " ");

	for_each(name, &names)
		installation_add_path(plan, path_join(plan->arena, folder, *name), rule);
}

static void pass_variable(struct plan *plan, const char *name)
{
	const char *value = getenv(name);

	if (value)
		environment_put(plan->arena, &plan->env,
		                text_format(plan->arena, "%s=%s", name, value));
}

const char *installation_venv_home(struct arena *arena, const char *folder)
{
	const char *config =
	        file_read(arena, AT_FDCWD, path_join(arena, folder, "pyvenv.cfg"), CONFIG_MAX);
	const char *rest = config ? text_field(config, "home") : NULL;
	const char *home;

	if (!rest || rest[strspn(rest, " ")] != '=')
		return NULL;
	rest = strchr(rest, '=') + 1;
	home = text_trim(arena, text_slice(arena, rest, strcspn(rest, "\n")));
	return home[0] == '/' ? home : NULL;
}

/* The home, ~/.local and /opt hold much besides the one program. */
static bool is_shared(const struct plan *plan, const char *prefix)
{
	const char *local = path_join(plan->arena, plan->caller.home ?: "/", ".local");
	struct host_file file;
	struct stat status;

	return lookup_file(prefix, &file) < 0 || text_equal(path_name(prefix), ".local") ||
	       (stat(local, &status) == 0 && lookup_matches(&file, &status)) ||
	       caller_objection(plan->arena, &plan->caller, &file, false) ||
	       text_among(prefix, "/opt /var /snap /tmp");
}

/* Returns false where the folder is no installation's bin. */
static bool add_prefix(struct plan *plan, const char *folder, const struct value *rule)
{
	struct arena *arena = plan->arena;
	const char *prefix = path_parent(arena, folder);

	if (!text_among(path_name(folder), "bin sbin") || is_shared(plan, prefix))
		return false;
	add_parts(plan, prefix, PREFIX_PARTS, rule);
	if (has(arena, prefix, "pkg/tool"))
		add_parts(plan, prefix, GO_PARTS, rule);
	if (has(arena, prefix, "release") && has(arena, folder, "java"))
		add_parts(plan, prefix, JAVA_PARTS, rule);
	if (has(arena, folder, "m2.conf"))
		add_parts(plan, prefix, MAVEN_PARTS, rule);
	return true;
}

/* A virtualenv's python is a link that leads out of it, so each step of the way may be in one. */
static void add_venv(struct plan *plan, const char *program, const struct value *rule)
{
	const char *folder = path_parent(plan->arena, program);
	const char *home;
	struct lookup base;

	if (plan_untrusted(plan, program) || is_added(plan, program))
		return;
	home = installation_venv_home(plan->arena, path_parent(plan->arena, folder));
	if (!home || !add_prefix(plan, folder, rule))
		return;
	if (lookup_path(plan->arena, home, &base) == 0 && installation_is_trusted(plan, &base)) {
		nodes_add_way(plan, &base);
		add_prefix(plan, base.file.path, rule);
	}
}

/* A shim picks the version when it runs, which is inside the jail. Its last line names the picker.
 */
static void add_shims(struct plan *plan, const char *shim, const struct value *rule)
{
	struct arena *arena = plan->arena;
	const char *script = file_read(arena, AT_FDCWD, shim, CONFIG_MAX);
	const char *picker = script ? text_field(script, "exec \"") : NULL;
	struct lookup lookup;

	add_parts(plan, path_parent(arena, path_parent(arena, shim)), SHIM_PARTS, rule);
	pass_variable(plan, "PYENV_VERSION");
	if (!picker || picker[0] != '/' ||
	    lookup_path(arena, text_slice(arena, picker, strcspn(picker, "\"")), &lookup) < 0 ||
	    !installation_is_trusted(plan, &lookup))
		return;
	nodes_add_way(plan, &lookup);
	if (!is_added(plan, lookup.file.path))
		add_parts(plan, path_parent(arena, path_parent(arena, lookup.file.path)),
		          SHIM_PARTS, rule);
}

/* rustup writes in its home at every start, so it gets a private one that links to the real parts.
 */
static void add_rustup(struct plan *plan, const struct value *rule)
{
	static const char *const parts[] = { "toolchains", "settings.toml" };
	const char *home = installation_folder(plan, "RUSTUP_HOME", ".rustup");

	for_each_of(part, parts) {
		const char *path = path_join(plan->arena, home, *part);

		if (!is_added(plan, path) && installation_add_path(plan, path, rule))
			nodes_add(plan,
			          (struct node){ .kind = NODE_LINK,
			                         .text = path,
			                         .optional = true,
			                         .path = path_join(plan->arena,
			                                           JAIL_HOME "/.rustup", *part) });
	}
	pass_variable(plan, "RUSTUP_TOOLCHAIN");
}

static void add_package(struct plan *plan, const char *program, const struct value *rule)
{
	struct arena *arena = plan->arena;
	const char *folder = path_parent(arena, program);
	const char *prefix = path_parent(arena, folder);
	const char *modules = strstr(program, "/node_modules/");

	if (modules)
		installation_add_path(
		        plan,
		        text_slice(arena, program,
		                   (size_t)(modules - program) + strlen("/node_modules")),
		        rule);
	else if (text_equal(path_name(folder), "shims") && !is_shared(plan, prefix))
		add_shims(plan, program, rule);
	else if (!add_prefix(plan, folder, rule) &&
	         fnmatch("python[23].*", path_name(program), 0) == 0)
		installation_add_path(
		        plan, text_format(arena, "%s/lib/%s", prefix, path_name(program)), rule);
}

void installation_add(struct plan *plan, const struct lookup *program, const struct value *rule)
{
	const char *path = program->file.path;

	for_each(step, &program->steps)
		add_venv(plan, step->file.path, rule);
	add_venv(plan, path, rule);
	if (!is_added(plan, path))
		add_package(plan, path, rule);
	/* rustup's proxies are links to it, or hard links beside it. */
	if (text_among(path_name(path), "rustup cargo rustc") &&
	    has(plan->arena, path_parent(plan->arena, path), "rustup"))
		add_rustup(plan, rule);
	add_found(plan, program, rule);
}
