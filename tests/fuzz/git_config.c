/* A repository's configuration may have been written by a jailed command. */
#include "plan/git_config.h"

#include "fuzz.h"

FUZZ(git_config)
{
	struct git_config config = { .arena = arena, .home = "/h", .repository = "/h/work/.git" };

	/* With its allowance of files used up, an include opens nothing. */
	for (size_t asked = 0; config.files.count == asked; asked++)
		git_config_read(&config, "");
	git_config_parse(&config, text_slice(arena, (const char *)bytes, length), "/h/.gitconfig");
	git_config_get(&config, "user.name");
}
