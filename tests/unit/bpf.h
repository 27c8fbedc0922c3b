/* Runs a seccomp filter as the kernel would, without installing it. */
#pragma once

#include <linux/seccomp.h>

#include "confine/filter.h"

/* Fails the test if the kernel would refuse the program's length, a load or a jump. */
void bpf_check(const struct filter *filter);

/* Returns the action of a checked program for one call. An unknown instruction fails the test. */
uint32_t bpf_run(const struct filter *filter, const struct seccomp_data *call);
