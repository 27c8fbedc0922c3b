#include "base/prompt.h"

#include <ctype.h>
#include <termios.h>

#include "base/fd.h"

/* Ends any unfinished sequence, then undoes hidden text and other character sets. */
#define PLAIN_LETTERS "\x18\x1b[0m\x1b(B\x0f"

int prompt_open(void)
{
	auto_close int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);

	return terminal >= 0 && tcgetpgrp(terminal) == getpgrp() ? take_fd(&terminal) : -1;
}

int prompt_show(int terminal, const char *question)
{
	if (fd_write_all(terminal, PLAIN_LETTERS, strlen(PLAIN_LETTERS)) < 0 ||
	    tcflush(terminal, TCIFLUSH) < 0)
		return -1;
	return fd_write_all(terminal, question, strlen(question));
}

const char *prompt_read(struct arena *arena, int terminal)
{
	char line[256];
	ssize_t length = read(terminal, line, sizeof(line));

	for (ssize_t i = 0; i < length; i++)
		line[i] = (char)tolower((unsigned char)line[i]);
	return length > 0 ? text_trim(arena, text_slice(arena, line, (size_t)length)) : NULL;
}
