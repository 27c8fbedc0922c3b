#include "changes/listing.h"

#include <strings.h>

#include "base/path.h"

enum listing_place listing_place(const struct change *change)
{
	auto_arena struct arena arena = { 0 };
	const char *inside = strcasestr(text_format(&arena, "/%s/", change->path), "/.git/");
	const char *name = path_name(change->path);

	if (!inside)
		return PLACE_TREE;
	if (S_ISLNK(change->after.st_mode))
		return PLACE_GIT_PROGRAM;
	if (!listing_has_content(change->after.st_mode) &&
	    !listing_has_content(change->before.st_mode))
		return PLACE_GIT_INTERNAL;
	if (strcasecmp(name, ".git") == 0 ||
	    text_among(name,
	               "config config.worktree commondir git-rebase-todo strategy attributes") ||
	    (strcasestr(inside, "/hooks/") && !text_ends_with(name, ".sample")))
		return PLACE_GIT_PROGRAM;
	return PLACE_GIT_INTERNAL;
}

const char *listing_internals(struct arena *arena, const struct scan *scan)
{
	size_t count = 0;

	for_each(change, &scan->changes)
		count += listing_place(change) == PLACE_GIT_INTERNAL;
	return count == 0 ? NULL
	                  : text_format(arena, "%zu change%s to git's own records in .git", count,
	                                count == 1 ? "" : "s");
}

const char *listing_quote(struct arena *arena, const char *prefix, const char *path)
{
	struct buffer quoted = buffer_new(arena);

	for (const unsigned char *at = (const unsigned char *)path; *at; at++) {
		if (*at < ' ' || *at > '~')
			buffer_format(&quoted, "\\%03o", *at);
		else
			buffer_format(&quoted, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	}
	/* Unquoted, a name that ends in a space makes git apply misread the header. */
	if (quoted.length == strlen(path) && !text_ends_with(path, " ") && !strstr(path, " /"))
		return text_format(arena, "%s%s", prefix, path);
	return text_format(arena, "\"%s%s\"", prefix, quoted.data);
}

int listing_compare(struct arena *arena, const struct scan *scan, const struct engine *engine,
                    const struct change *change, enum engine_form form,
                    struct comparison *comparison, struct error *err)
{
	auto_content struct content before = { 0 };
	auto_content struct content after = { 0 };

	if (tree_read(arena, scan->workspace, change->path, &change->before, &before) < 0 ||
	    tree_read(arena, scan->upper, change->path, &change->after, &after) < 0)
		return fail_errno(err, "cannot read %s", change->path);
	if (engine_compare(arena, engine,
	                   listing_has_content(change->before.st_mode) ? &before : NULL,
	                   listing_has_content(change->after.st_mode) ? &after : NULL, form,
	                   comparison, err) < 0)
		return fail_within(err, "%s", change->path);
	return 0;
}
