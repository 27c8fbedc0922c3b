/* Carries out trapped system calls in a safe form. wire/errand.h says why init does it. */
#pragma once

#include "plan/plan.h"
#include "wire/message.h"

/* Runs a MESSAGE_ERRAND and answers the call. */
void errands_run(const struct plan *plan, int supervisor, const struct message *message);
