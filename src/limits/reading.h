/* What a jail uses at one moment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct reading {
	uint64_t memory;         /* in bytes */
	uint64_t certain_memory; /* memory may be an upper bound; this is a lower one */
	uint64_t cpu;            /* in microseconds, since the start */
	uint64_t tasks; /* processes and threads, without init; 0 where the kernel keeps count */
	bool out_of_memory; /* the kernel has killed a process for it */
	bool out_of_pids;   /* the kernel has refused a new task */
};
