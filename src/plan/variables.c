#include "plan/variables.h"

#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "policy/environment.h"

/* The jail has the host's /usr/lib/locale, so a locale that loads from there loads inside. */
static bool locale_works(const struct plan *plan, const char *name)
{
	locale_t locale;

	if (text_among(name, "C POSIX C.UTF-8 C.utf8"))
		return true;
	if (name[0] == '\0' || plan->policy->filesystem.root.text[0] != '\0' || getenv("LOCPATH"))
		return false;
	locale = newlocale(LC_CTYPE_MASK, name, NULL);
	if (locale)
		freelocale(locale);
	return locale != NULL;
}

static bool names_a_locale(const char *name)
{
	return text_among(
	        name, "LANG LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME "
	              "LC_PAPER LC_NAME LC_ADDRESS LC_TELEPHONE LC_MEASUREMENT LC_IDENTIFICATION");
}

void variables_choose(struct plan *plan)
{
	const struct env_policy *policy = &plan->policy->env;
	struct arena *arena = plan->arena;
	struct strings system_folders = text_split(arena, JAIL_PATH, ":");

	for_each(folder, &system_folders)
		if (!strings_contain(&plan->tool_folders, *folder))
			vector_push(arena, &plan->tool_folders, *folder);
	environment_put(arena, &plan->env,
	                text_format(arena, "PATH=%s", text_join(arena, &plan->tool_folders, ":")));
	environment_put(arena, &plan->env, "HOME=" JAIL_HOME);
	environment_put(arena, &plan->env, "LANG=C.UTF-8");
	for (char **variable = environ; *variable; variable++) {
		const char *name = text_slice(arena, *variable, strcspn(*variable, "="));
		const char *equals = *variable + strlen(name);

		if (*equals == '=' && environment_decide(policy, name).allowed &&
		    (!names_a_locale(name) || locale_works(plan, equals + 1)))
			vector_push(arena, &plan->env, text_copy(arena, *variable));
	}
	for_each(variable, &policy->set)
		vector_push(arena, &plan->env, variable->text);
	environment_settle(&plan->env);
}
