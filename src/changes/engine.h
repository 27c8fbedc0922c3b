/* The diff engine, libgit2. Only review needs it, so it is loaded on first use. */
#pragma once

#include "base/error.h"
#include "changes/tree.h"

struct engine;

enum engine_form {
	ENGINE_AS_FOUND, /* text as hunks, and binary content as a binary patch */
	ENGINE_BINARY,
	ENGINE_BRIEF, /* text as hunks, and binary content only named as such */
};

struct comparison {
	const char *body; /* the hunks or the binary patch, without any header */
	size_t length;
	bool binary;
	size_t added, removed; /* lines */
	char before_id[41], after_id[41];
};

/* Loads it, or returns NULL. */
const struct engine *engine_load(struct arena *arena, struct error *err);

/* Compares two contents. NULL stands for a file that does not exist. */
int engine_compare(struct arena *arena, const struct engine *engine, const struct content *before,
                   const struct content *after, enum engine_form form,
                   struct comparison *comparison, struct error *err);
