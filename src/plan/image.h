/* A root of the user's own, such as a debootstrap tree. */
#pragma once

#include "plan/plan.h"

/*
 * Adds the tree read-only, around the nodes that are there already. It is never written to: where
 * one of its folders lacks a mount point, that folder's entries are mounted one by one.
 */
int image_add(struct plan *plan, struct error *err);
