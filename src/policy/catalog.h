/* Finds profiles: in the user's folder, in the system's, and built into the binary. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct builtin_profile {
	const char *name;
	const char *text;
};

/* Generated from profiles/. A row without a name ends it. */
extern const struct builtin_profile builtin_profiles[];

struct profile_source {
	const char *label; /* for origins */
	const char *path;  /* NULL if built in */
	const char *bytes;
	size_t length;
};

/* Reads the built-in profile of that name. Returns false if there is none. */
bool catalog_builtin(struct arena *arena, const char *name, struct profile_source *source);

/* Reads a profile file. Only a file that the user spelled with a slash may be a pipe. */
int catalog_read(struct arena *arena, const char *path, bool may_be_pipe,
                 struct profile_source *source, struct error *err);

/*
 * Reads the profile that a bare name finds. If after is the path of one of the candidates, the
 * search starts behind it, so that a user's py.ini can extend the shipped py.
 */
int catalog_find(struct arena *arena, const char *name, const char *after,
                 struct profile_source *source, struct error *err);

/* Lists every name that catalog_find knows, sorted. */
struct strings catalog_names(struct arena *arena);
