/* Sums the changes up, a line or an object for each. */
#pragma once

#include "changes/scan.h"

/* Returns the text of jail diff --stat, or NULL. */
const char *summary_text(const struct scan *scan, struct error *err);

/* Returns the object of jail diff --json, or NULL. */
json_t *summary_json(const struct scan *scan, struct error *err);
