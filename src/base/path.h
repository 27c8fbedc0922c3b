/* Paths as text. Nothing here touches the file system. */
#pragma once

#include "base/text.h"

/* Joins with one slash. An absolute name stands alone; an empty one leaves the folder. */
char *path_join(struct arena *arena, const char *folder, const char *name);

/* Removes ".", ".." and repeated slashes from an absolute path. */
char *path_normal(struct arena *arena, const char *path);

/* Returns the folder of a normal, absolute path. That of "/" is "/". */
char *path_parent(struct arena *arena, const char *path);

/* Returns what follows the last slash. */
const char *path_name(const char *path);

/* Returns path relative to folder ("" for the folder itself), or NULL if it lies elsewhere. */
const char *path_within(const char *path, const char *folder);

/* Compares so that everything in a folder comes directly after the folder. */
int path_compare(const char *a, const char *b);
