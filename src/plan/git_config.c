#include "plan/git_config.h"

#include <ctype.h>
#include <fnmatch.h>

#include "base/fd.h"
#include "base/path.h"

#define FILE_MAX MIB
#define FILES_MAX 32

struct git_config_entry {
	const char *key;
	const char *value;
};

static const char *lower_case(struct arena *arena, const char *text, size_t length)
{
	char *lower = text_trim(arena, text_slice(arena, text, length));

	for (char *at = lower; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	return lower;
}

/* Takes the quotes, the escapes and the comment off. */
static const char *read_value(struct arena *arena, const char *text)
{
	struct buffer value = buffer_new(arena);
	bool quoted = false;

	for (; *text && (quoted || !strchr("#;", *text)); text++) {
		if (*text == '"')
			quoted = !quoted;
		else
			buffer_add(&value, *text == '\\' && text[1] ? ++text : text, 1);
	}
	return text_trim(arena, value.data);
}

static const char *expand(const struct git_config *config, const char *path, const char *from)
{
	if (text_after(path, "~/") && config->home)
		return path_join(config->arena, config->home, path + 2);
	return path_join(config->arena, path_parent(config->arena, from),
	                 text_after(path, "./") ?: path);
}

/* Of includeIf's conditions, only "gitdir" is understood. */
static bool condition_holds(const struct git_config *config, const char *condition,
                            const char *from)
{
	const char *folded = text_after(condition, "gitdir/i:");
	const char *pattern = folded ?: text_after(condition, "gitdir:");

	if (!pattern || !config->repository)
		return false;
	if (pattern[0] == '/' || text_after(pattern, "~/") || text_after(pattern, "./"))
		pattern = expand(config, pattern, from);
	else
		pattern = text_format(config->arena, "*/%s", pattern);
	pattern = text_format(config->arena, "%s%s", pattern,
	                      text_ends_with(pattern, "/") ? "*" : "");
	return fnmatch(pattern, config->repository, folded ? FNM_CASEFOLD : 0) == 0;
}

void git_config_parse(struct git_config *config, const char *text, const char *path)
{
	struct arena *arena = config->arena;
	struct strings lines = text_split(arena, text, "\r\n");
	const char *subsection = "";
	const char *section = "";

	for_each(whole_line, &lines) {
		const char *line = *whole_line + strspn(*whole_line, " \t");
		const char *close = strchr(line, ']');
		struct git_config_entry entry;
		const char *equals;

		if (line[0] == '[' && close) {
			size_t length = strcspn(line + 1, " \t]");

			section = lower_case(arena, line + 1, length);
			subsection =
			        read_value(arena, text_slice(arena, line + 1 + length,
			                                     (size_t)(close - line) - 1 - length));
			line = close + 1;
		}
		equals = line + strcspn(line, "=#;");
		if (*equals != '=')
			continue;
		entry.key = text_format(arena, "%s.%s", section,
		                        lower_case(arena, line, (size_t)(equals - line)));
		entry.value = read_value(arena, equals + 1);
		if (text_equal(entry.key, "include.path") ||
		    (text_equal(entry.key, "includeif.path") &&
		     condition_holds(config, subsection, path)))
			git_config_read(config, expand(config, entry.value, path));
		else if (subsection[0] == '\0')
			vector_push(arena, &config->entries, entry);
	}
}

void git_config_read(struct git_config *config, const char *path)
{
	const char *text;

	if (config->files.count == FILES_MAX)
		return;
	vector_push(config->arena, &config->files, path);
	text = file_read(config->arena, AT_FDCWD, path, FILE_MAX);
	if (text)
		git_config_parse(config, text, path);
}

const char *git_config_get(const struct git_config *config, const char *key)
{
	const char *value = NULL;

	for_each(entry, &config->entries)
		if (text_equal(entry->key, key))
			value = entry->value;
	return value;
}
