/* Opens the file that --report names, which may lie where a jailed command has been. */
#pragma once

#include "plan/plan.h"

/*
 * Creates or empties the file, and follows no link in the plan's untrusted folders. The plan may be
 * one that failed to resolve. Returns a descriptor, or -1.
 */
int report_file_open(const struct plan *plan, const char *path, struct error *err);
