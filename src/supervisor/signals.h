/* The signals that reach the supervisor. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Blocks those that are passed on or acted on, and returns a signalfd for them. */
int signals_open(struct error *err);

/* Stops this process, or its whole group as Ctrl-Z would. Returns once it is continued. */
void signals_suspend(bool whole_group);
