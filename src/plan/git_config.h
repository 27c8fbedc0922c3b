/* Looks up a few keys in git's configuration, without the cost and the risk of running git. */
#pragma once

#include "base/text.h"

struct git_config {
	struct arena *arena;
	const char *home;       /* for "~/"; may be NULL */
	const char *repository; /* the .git folder, for includeIf; may be NULL */
	struct strings files;   /* every one that was asked for, whether or not it exists */
	struct {
		vector_of(struct git_config_entry);
	} entries;
};

/* Reads a file and those that it includes. One that cannot be read is passed over. */
void git_config_read(struct git_config *config, const char *path);

/* Adds the entries in text, which came from the file at path. */
void git_config_parse(struct git_config *config, const char *text, const char *path);

/* Returns the last value of a key such as "user.name", in lower case, or NULL. */
const char *git_config_get(const struct git_config *config, const char *key);
