/* Spells the flags that would change a decision, ready to paste into a shell. */
#pragma once

#include "policy/value.h"

/* Returns the flag with one item of a list as its argument. */
const char *remedy_flag(struct arena *arena, const char *flag, const char *item);

/* Returns the flags that leave a list as it is but for one item. */
const char *remedy_without(struct arena *arena, const char *flag, const struct values *list,
                           const struct value *item);
