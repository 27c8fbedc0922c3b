/*
 * A process that waits in a long-lived jail, already below its keeper and under its filter, to
 * become the next command. That takes the slow part of a start off the caller's path.
 */
#pragma once

#include "supervisor/jail.h"
#include "wire/start.h"

struct standby {
	uint32_t id;  /* of the command that it will become; 0 while there is none */
	int channel;  /* for its start request */
	int listener; /* -1 until it is ready */
	uint64_t due; /* when to order the next, or NEVER */
};

#define STANDBY_NONE ((struct standby){ 0, -1, -1, NEVER })

/* Has one ordered soon, unless there is one or the policy leaves no room for it. */
void standby_schedule(struct standby *standby, const struct policy *policy);

/* Asks init for one, under that id. If none comes, commands start in the ordinary way. */
void standby_order(struct standby *standby, const struct jail *jail, uint32_t id);

/* Acts on a message with its id. */
void standby_hear(struct standby *standby, struct message *message);

/* Makes it the command, and hands over its id and its listener. Returns false if it cannot be. */
bool standby_use(struct standby *standby, const struct start *start, uint32_t *id, int *listener);

/* Lets go of it, which ends it. */
void standby_release(struct standby *standby);
