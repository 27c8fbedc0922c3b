/* Any bytes are refused, or give a policy that reads back from what jail check prints. */
#include "fuzz.h"
#include "policy/load.h"
#include "policy/print.h"

/* Returns NULL for a refusal. Passes over extends, which would open files. */
static const char *reprint(struct arena *arena, const char *bytes, size_t length)
{
	struct assignments assignments = { 0 };
	struct policy policy;
	struct error err;

	if (profile_parse(arena, "fuzz.ini", bytes, length, &assignments, &err) < 0 ||
	    policy_load(arena, &(struct assignments){ 0 }, &policy, &err) < 0)
		return NULL;
	for_each(item, &assignments)
		if (!setting_is_extends(item->setting) &&
		    setting_apply(arena, item->setting, &policy, item->text, item->origin, &err) <
		            0)
			return NULL;
	return settings_settle(&policy, &err) < 0 ? NULL : print_as_profile(arena, &policy);
}

FUZZ(profile)
{
	const char *first = reprint(arena, (const char *)bytes, length);
	const char *second = first ? reprint(arena, first, strlen(first)) : NULL;

	assert(!first || (second && text_equal(first, second)));
}
