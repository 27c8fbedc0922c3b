/* Gives up privilege for good. */
#pragma once

#include "base/error.h"

/* Forbids further user namespaces in this one. Needs the jail's /proc and a capability. */
int caps_forbid_namespaces(struct error *err);

/* Empties the capability sets that a process may use, and sets no_new_privs. */
int caps_drop_held(struct error *err);

/* Empties every capability set, the bounding set too, and sets no_new_privs. */
int caps_drop_all(struct error *err);
