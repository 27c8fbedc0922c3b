#include "changes/tree.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/path.h"

#define DEPTH_MAX 64

int tree_open(int root, const char *path, int flags)
{
	return fd_open(root, path[0] ? path : ".", flags | O_NOFOLLOW,
	               RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

int tree_open_parent(int root, const char *path)
{
	auto_arena struct arena arena = { 0 };

	return tree_open(root, text_slice(&arena, path, (size_t)(path_name(path) - path)),
	                 O_PATH | O_DIRECTORY);
}

int tree_read(struct arena *arena, int root, const char *path, const struct stat *status,
              struct content *content)
{
	bool link = S_ISLNK(status->st_mode);
	auto_close int fd = -1;
	struct stat now;
	void *bytes;

	*content = (struct content){ .bytes = "" };
	if (!link && (!S_ISREG(status->st_mode) || status->st_size == 0))
		return 0;
	fd = tree_open(root, path, link ? O_PATH : O_RDONLY | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &now) < 0)
		return -1;
	if (link) {
		const char *text = file_link(arena, fd, "");

		*content = (struct content){ text, strlen(text ?: ""), false };
		return text ? 0 : -1;
	}
	/* It may have been emptied since, and mmap takes no length of 0. */
	if (now.st_size == 0)
		return 0;
	bytes = mmap(NULL, (size_t)now.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return -1;
	*content = (struct content){ bytes, (size_t)now.st_size, true };
	return 0;
}

void tree_release(struct content *content)
{
	if (content->mapped)
		munmap((void *)content->bytes, content->length);
	content->mapped = false;
}

/* What lies too deep is moved up to top, for a later pass. */
static int remove_within(int top, int parent, const char *name, unsigned depth)
{
	auto_arena struct arena arena = { 0 };
	auto_close int folder = -1;
	struct strings names = { 0 };
	struct stat status;

	if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
		return 0;
	if (errno != EISDIR || fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return -1;
	if ((status.st_mode & S_IRWXU) != S_IRWXU && fchmodat(parent, name, S_IRWXU, 0) < 0)
		return -1;
	if (depth == DEPTH_MAX)
		return renameat(parent, name, top,
		                text_format(&arena, ".deep-%ju", (uintmax_t)status.st_ino));
	folder = tree_open(parent, name, O_PATH | O_DIRECTORY);
	do {
		names.count = 0;
		if (folder < 0 || file_list(&arena, folder, ".", &names) < 0)
			return -1;
		for_each(child, &names)
			if (remove_within(depth == 0 ? folder : top, folder, *child, depth + 1) < 0)
				return -1;
	} while (depth == 0 && names.count > 0);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

int tree_remove(int parent, const char *name)
{
	return remove_within(-1, parent, name, 0);
}
