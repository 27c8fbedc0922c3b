/* Writes the changes as a patch. No control character of a name or a file is ever written raw. */
#pragma once

#include "changes/scan.h"

/*
 * For a person, it is coloured if asked, control characters are spelled out, and binary files are
 * only named. Otherwise git apply accepts it, and text with control characters travels as binary.
 */
struct patch_style {
	bool for_person;
	bool coloured;
};

/* Writes the patch to a descriptor. */
int patch_write(const struct scan *scan, struct patch_style style, int fd, struct error *err);
