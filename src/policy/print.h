/* Shows a policy. */
#pragma once

#include "base/json.h"
#include "policy/settings.h"

/* Writes the policy as a profile that gives the same policy again. */
const char *print_as_profile(struct arena *arena, const struct policy *policy);

/* Writes it as { section: { key: value } }, in bytes and seconds, with null for none. */
json_t *print_as_json(const struct policy *policy);

/* Writes one setting's value, or its items with commas between them. */
const char *print_setting(struct arena *arena, const struct setting *setting,
                          const struct policy *policy);
