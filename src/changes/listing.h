/* What the patch and the summaries share: which changes to show, and how to name them. */
#pragma once

#include "changes/engine.h"
#include "changes/scan.h"

enum listing_place {
	PLACE_TREE,
	PLACE_GIT_INTERNAL, /* summed up in one line */
	PLACE_GIT_PROGRAM,  /* in .git, and able to make git run a program */
};

/* Says where the change lies. */
enum listing_place listing_place(const struct change *change);

/* Returns the line that sums up the changes to git's internals, or NULL if there are none. */
const char *listing_internals(struct arena *arena, const struct scan *scan);

/* Joins a prefix and a path, quoted as git does if it holds anything but plain ASCII. */
const char *listing_quote(struct arena *arena, const char *prefix, const char *path);

/* Compares a change's sides. One that is no file or link counts as absent. */
int listing_compare(struct arena *arena, const struct scan *scan, const struct engine *engine,
                    const struct change *change, enum engine_form form,
                    struct comparison *comparison, struct error *err);

/* Tells whether the mode is that of a file or a link. */
static inline bool listing_has_content(mode_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}
