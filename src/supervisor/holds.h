/* The allowed calls that wait for the supervisor: execve for the gate, rename for copy mode. */
#pragma once

#include "supervisor/trap.h"

/* Lets the gate decide on an execve or an execveat. Returns what traps_answer answers with. */
int holds_execute(const struct trap *trap, struct gate *gate, struct report *report);

/* Has init carry out the rename of a folder, and resumes any other. Returns likewise. */
int holds_rename(const struct trap *trap);
