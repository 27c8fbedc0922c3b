/* Starts one command. */
#pragma once

#include "init/init.h"
#include "wire/start.h"

/*
 * Starts a process that confines itself and executes the program. That process reports its own
 * failures to the supervisor. Returns its pid, or -1.
 */
pid_t launch_command(struct init *init, uint32_t id, struct start *start, struct error *err);
