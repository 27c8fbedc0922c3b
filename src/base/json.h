/* What jansson lacks for writing text of unknown origin. */
#pragma once

#include <jansson.h>

#include "base/text.h"

/* Makes a JSON string from any bytes, or null from NULL. */
json_t *json_from_text(const char *text);

/* Makes a JSON array of strings. */
json_t *json_from_strings(const struct strings *strings);

/* Makes a JSON number of seconds. */
json_t *json_from_time(uint64_t microseconds);

/* Writes a value as ASCII with a final newline, and releases it. Sets errno on failure. */
int json_write(int fd, json_t *value, size_t flags);
