/* Finds the known word that a misspelt one is nearest to. */
#pragma once

#include "base/error.h"

/* Start with { .typed = word }, then offer each known word. */
struct spelling {
	const char *typed;
	const char *nearest; /* NULL while nothing is near enough */
	unsigned distance;
};

/* Remembers the known word if it is the nearest so far. */
void spelling_offer(struct spelling *spelling, const char *known);

/* Adds "did you mean" to err's remedy or, where nothing was near, the fallback. Returns -1. */
int spelling_suggest(const struct spelling *spelling, const char *fallback, struct error *err);
