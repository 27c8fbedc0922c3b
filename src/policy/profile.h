/* Reads the text of a profile into a list of assignments. */
#pragma once

#include "policy/settings.h"

#define PROFILE_SIZE_MAX MIB

/* One value, or one item of a list. Empty text clears the list. */
struct assignment {
	const struct setting *setting;
	const char *text;
	struct origin origin;
};

struct assignments {
	vector_of(struct assignment);
};

/* Checks the syntax, the sections and the keys, but not the values. name is for origins. */
int profile_parse(struct arena *arena, const char *name, const char *bytes, size_t length,
                  struct assignments *assignments, struct error *err);
