/* The types of the limits: a number with a unit, or "none". */
#pragma once

#include "policy/value.h"

extern const struct value_type size_type, time_type, cpus_type, count_type;

/* Writes a number of bytes in the largest unit that divides it, such as "512M". */
const char *quantity_size(struct arena *arena, uint64_t bytes);

/* Writes a number of microseconds likewise, such as "30s". */
const char *quantity_time(struct arena *arena, uint64_t microseconds);
