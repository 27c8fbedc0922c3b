/* Spells the flags that would change a decision, ready to paste into a shell. */
#pragma once

#include "policy/value.h"

/* Quotes one word for a shell, if it needs that. */
const char *remedy_quote(struct arena *arena, const char *item);

/* Returns the flag with one item of a list as its argument. */
const char *remedy_flag(struct arena *arena, const char *flag, const char *item);

/* Returns the flags that leave a list as it is but for one item. */
const char *remedy_without(struct arena *arena, const char *flag, const struct values *list,
                           const struct value *item);
