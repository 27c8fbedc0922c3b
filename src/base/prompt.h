/* Asks the person at the controlling terminal. */
#pragma once

#include "base/text.h"

/* Opens the terminal. Returns -1 if there is none, or if this process is in the background. */
int prompt_open(void);

/* Shows a question in plain letters. What was typed or injected before it is thrown away. */
int prompt_show(int terminal, const char *question);

/* Reads the answer, trimmed and in lower case. Returns NULL at the end of input. */
const char *prompt_read(struct arena *arena, int terminal);
