/*
 * The open folders from the jail's root down to where init is building. The plan is sorted by path,
 * so most nodes share their way with the one before.
 */
#pragma once

#include "confine/rootfs.h"

struct way_folder {
	const char *path;
	int fd;
	bool own; /* on one of the jail's two file systems, where alone things are created */
};

struct way {
	struct arena *arena;
	const struct rootfs *rootfs;
	struct way_folder here;
	struct {
		vector_of(struct way_folder);
	} above;
};

/* Starts at the root, whose descriptor stays the caller's. */
struct way way_begin(struct arena *arena, const struct rootfs *rootfs);

/*
 * Makes the folder at an absolute path the way's end, and creates it and its parents if need be.
 * Follows no link, since the workspace may hold any. Sets errno on failure.
 */
int way_enter(struct way *way, const char *path);

/* Opens a path below a folder, as the way does. A link at its end is opened itself. */
int way_open(int folder, const char *path);

/* Closes the folders. */
void way_end(struct way *way);
