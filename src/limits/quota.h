/*
 * Bounds what a run adds to the folders that it may write. Free space, which is cheap to ask for,
 * says when to look. The size of the files that have changed since the start then decides.
 */
#pragma once

#include <time.h>

#include "base/text.h"

struct quota {
	uint64_t limit;   /* UINT64_MAX for none */
	uint64_t ceiling; /* the limit, or more while a pardon holds */
	bool passed;      /* since the last pardon */
	struct timespec began;
	struct {
		vector_of(struct quota_place);
	} places;
	uint64_t fallen;     /* every fall in free space so far, whoever caused it */
	uint64_t next_look;  /* the value of fallen at which the limit could have been passed */
	uint64_t next_check; /* on the clock */
};

/* Starts counting in the host's folders or files. It walks none of them. Sets errno on failure. */
int quota_start(struct arena *arena, struct quota *quota, uint64_t limit,
                const struct strings *paths);

/* Tells whether the limit has been passed, and sets next_check. proc and scratch are the jail's. */
bool quota_exceeded(struct quota *quota, int proc, int scratch);

/* If the limit has been passed, lets what is there stay until it grows, so that it can be removed.
 */
void quota_pardon(struct quota *quota, int proc, int scratch);
