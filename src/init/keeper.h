/*
 * In a long-lived jail each command runs below a keeper of its own. As a subreaper, it keeps that
 * command's tree apart from the others. It is trusted with nothing else, since commands share its
 * uid: ending a tree is init's job.
 */
#pragma once

#include "init/init.h"
#include "wire/start.h"

/* Forks a keeper, which starts the command and stays until the tree is empty. Returns its pid. */
pid_t keeper_start(struct init *init, uint32_t id, struct start *start, struct error *err);

/* Has a keeper signal its command, or the command's process group. */
void keeper_signal(pid_t keeper, int number, bool group);
