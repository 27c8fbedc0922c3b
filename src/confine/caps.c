#include "confine/caps.h"

#include <cap-ng.h>
#include <sys/prctl.h>

#include "base/fd.h"

int caps_forbid_namespaces(struct error *err)
{
	/* The filter refuses them first. A kernel without this setting has the filter alone. */
	if (file_put(AT_FDCWD, "/proc/sys/user/max_user_namespaces", "0") < 0 && errno != ENOENT &&
	    errno != EROFS)
		return fail_errno(err, "cannot set user.max_user_namespaces");
	return 0;
}

int caps_drop_held(struct error *err)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return fail_errno(err, "cannot set no_new_privs");
	/* The ambient set follows the permitted one. */
	capng_clear(CAPNG_SELECT_CAPS);
	if (capng_apply(CAPNG_SELECT_CAPS) != 0)
		return fail_errno(err, "cannot empty the capability sets");
	return 0;
}

int caps_drop_all(struct error *err)
{
	/* libcap-ng skips the bounding set in silence if it cannot read the process's state. */
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
		continue;
	return errno == EINVAL ? caps_drop_held(err)
	                       : fail_errno(err, "cannot empty the bounding set");
}
