#include "base/path.h"

char *path_join(struct arena *arena, const char *folder, const char *name)
{
	const char *start = name[0] == '/' ? "" : folder;
	char *joined = arena_alloc(arena, strlen(start) + strlen(name) + 2, 1);
	char *end = stpcpy(joined, start);

	if (end > joined && end[-1] != '/' && name[0] != '\0')
		*end++ = '/';
	stpcpy(end, name);
	return joined;
}

char *path_normal(struct arena *arena, const char *path)
{
	char *normal = arena_alloc(arena, strlen(path) + 2, 1);
	size_t used = 0;

	for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
		size_t length = strcspn(path, "/");

		if (length == 2 && path[0] == '.' && path[1] == '.') {
			while (used > 0 && normal[--used] != '/')
				continue;
		} else if (length != 1 || path[0] != '.') {
			normal[used++] = '/';
			memcpy(normal + used, path, length);
			used += length;
		}
		path += length;
	}
	if (used == 0)
		normal[used++] = '/';
	normal[used] = '\0';
	return normal;
}

char *path_parent(struct arena *arena, const char *path)
{
	size_t length = (size_t)(path_name(path) - path);

	return text_slice(arena, path, length > 1 ? length - 1 : length);
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

const char *path_within(const char *path, const char *folder)
{
	const char *rest = text_after(path, folder);

	if (!rest || rest[0] == '\0' || text_equal(folder, "/"))
		return rest;
	return rest[0] == '/' ? rest + 1 : NULL;
}

static int rank(char c)
{
	if (c == '\0' || c == '/')
		return c == '/';
	return (unsigned char)c + 1;
}

int path_compare(const char *a, const char *b)
{
	while (*a && *a == *b) {
		a++;
		b++;
	}
	return rank(*a) - rank(*b);
}
