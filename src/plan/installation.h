/* Works out what a program outside the system folders needs, from how it is laid out. */
#pragma once

#include "plan/plan.h"

/* Mounts a host path read-only, if it exists and no jailed command could have led the way to it. */
bool installation_add_path(struct plan *plan, const char *path, const struct value *rule);

/* Mounts the program at the end of a look-up, the links on the way, and its installation. */
void installation_add(struct plan *plan, const struct lookup *program, const struct value *rule);

/* Tells whether the look-up kept clear of every untrusted folder. */
bool installation_is_trusted(const struct plan *plan, const struct lookup *lookup);

/* Returns the "home" of the virtualenv in that folder, or NULL. */
const char *installation_venv_home(struct arena *arena, const char *folder);

/* Returns the folder that a variable of the caller's names, or else the one under the home. */
const char *installation_folder(const struct plan *plan, const char *variable, const char *in_home);
