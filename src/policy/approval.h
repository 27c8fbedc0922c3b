/* Decides which commands wait for a yes, and which are refused. */
#pragma once

#include "policy/policy.h"
#include "policy/shell.h"

/* A rule is a program and words that must follow it, or several of those joined by "|". */
extern const struct value_type approval_rule_type;

struct approval_match {
	const struct value *rule;
	bool denied;
	bool is_pipe;
	const struct strings *words;  /* of the command that matched; for a pipe, of its last */
	const struct strings *source; /* for a pipe, the words of its first command; else NULL */
};

struct approval_matches {
	vector_of(struct approval_match);
};

/* Tells whether there are any rules. */
bool approval_has_rules(const struct approval_policy *policy);

/* Lists what matches, the denials first. A script that was too large to read matches every rule. */
struct approval_matches approval_decide(const struct approval_policy *policy,
                                        const struct shell_script *script);

/* Puts a match in a sentence. Sets *remedy to the flags that would lift the rule. */
const char *approval_explain(struct arena *arena, const struct approval_policy *policy,
                             const struct approval_match *match, const char **remedy);
