#include "policy/remedy.h"

#include "policy/items.h"

#define SHELL_SAFE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@%="

static const struct setting *setting_of(const char *flag)
{
	const struct setting *setting = settings;

	while (setting->section && !(setting->flag && text_equal(setting->flag, flag + 2)))
		setting++;
	return setting;
}

const char *remedy_quote(struct arena *arena, const char *item)
{
	struct buffer words = buffer_new(arena);

	if (item[0] != '\0' && item[strspn(item, SHELL_SAFE)] == '\0')
		return item;
	buffer_add(&words, "'", 1);
	for (; *item; item++)
		buffer_add(&words, *item == '\'' ? "'\\''" : item, *item == '\'' ? 4 : 1);
	buffer_add(&words, "'", 1);
	return words.data;
}

const char *remedy_flag(struct arena *arena, const char *flag, const char *item)
{
	const struct setting *setting = setting_of(flag);

	return text_format(arena, "%s %s", flag,
	                   remedy_quote(arena, setting->shape == SHAPE_LIST
	                                               ? items_quote(arena, setting, item)
	                                               : item));
}

const char *remedy_without(struct arena *arena, const char *flag, const struct values *list,
                           const struct value *item)
{
	struct strings flags = { 0 };

	vector_push(arena, &flags, remedy_flag(arena, flag, ""));
	for_each(other, list)
		if (other != item)
			vector_push(arena, &flags, remedy_flag(arena, flag, other->text));
	return text_join(arena, &flags, " ");
}
