/*
 * A trapped system call that init carries out in a safe form, and answers.
 *
 * A seccomp filter cannot see behind a pointer, and what the supervisor reads there can change
 * before the kernel reads it again. So such a call is never resumed. Init makes it from a copy of
 * the arguments, with the command's own ids and view of the files.
 */
#pragma once

#include <limits.h>
#include <sched.h>
#include <stdint.h>

enum errand_kind {
	ERRAND_SET_AFFINITY,  /* within the jail's CPUs */
	ERRAND_CHMOD_FOLDER,  /* with the setgid bit, which only a folder may get */
	ERRAND_RENAME_FOLDER, /* in copy mode, where the overlay may refuse */
};

/* The descriptors attached to MESSAGE_ERRAND. */
enum errand_fd {
	ERRAND_LISTENER,
	ERRAND_BASE,        /* where the path starts, or the file itself if the path is empty */
	ERRAND_SECOND_BASE, /* where a rename's new path starts */
};

struct errand {
	uint64_t notification; /* the listener's id for the call */
	uint32_t kind;
	union {
		struct {
			int32_t task; /* as numbered in the jail */
			cpu_set_t cpus;
		} affinity;
		struct {
			uint32_t mode;
			uint32_t follow; /* a final symbolic link */
			char path[PATH_MAX];
		} chmod;
		struct {
			uint32_t flags;
			char from[PATH_MAX];
			char to[PATH_MAX];
		} rename;
	};
};
