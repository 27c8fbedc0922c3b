/* One command of a long-lived jail, from its request to its report. */
#pragma once

#include "supervisor/house.h"

/* Starts the command that a client asks for. Whatever happens, the client gets a report. */
void task_begin(struct client *client, json_t *request);

/* Says what the task waits for this turn. */
void task_watch(struct task *task, struct loop *loop);

/* Says whether the client's requests must wait, because a question about its task is open. */
bool task_holds_client(const struct task *task);

/* Acts on a message from the jail about this task. */
void task_hear(struct task *task, struct message *message);

/* Has init kill the command's whole tree. The report follows once that has gone. */
void task_kill(struct task *task, enum outcome outcome);

/* Completes the report, and sends it. */
void task_finish(struct task *task);

/* Lets go of the client's latest task, and kills it if it still runs. */
void task_disown(struct client *client);

/* Frees a task. */
void task_free(struct task *task);
