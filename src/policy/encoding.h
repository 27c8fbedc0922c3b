/* Turns a text file, however an editor saved it, into plain lines. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * Splits bytes into lines of UTF-8. Takes a byte order mark, UTF-16 and any kind of line end.
 * Outside quotes, a no-break space counts as a space.
 */
int encoding_lines(struct arena *arena, const char *bytes, size_t length, struct strings *lines,
                   struct error *err);
