#include "confine/way.h"

#include "base/fd.h"
#include "base/path.h"

struct way way_begin(struct arena *arena, const struct rootfs *rootfs)
{
	return (struct way){ arena, rootfs, { "/", rootfs->root, true } };
}

int way_open(int folder, const char *path)
{
	return fd_open(folder, path[0] ? path : ".", O_PATH | O_NOFOLLOW,
	               RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

static void go_up(struct way *way)
{
	fd_close(&way->here.fd);
	way->here = way->above.items[--way->above.count];
}

static int go_down(struct way *way, const char *name)
{
	auto_close int fd = -1;
	struct stat status;

	if (way->here.own && mkdirat(way->here.fd, name, 0755) < 0 && errno != EEXIST)
		return -1;
	fd = fd_open(way->here.fd, name, O_PATH | O_DIRECTORY,
	             RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
	if (fd < 0 || fstat(fd, &status) < 0)
		return -1;
	vector_push(way->arena, &way->above, way->here);
	way->here = (struct way_folder){ path_join(way->arena, way->here.path, name), take_fd(&fd),
		                         status.st_dev == way->rootfs->root_device ||
		                                 status.st_dev == way->rootfs->scratch_device };
	return 0;
}

int way_enter(struct way *way, const char *path)
{
	const char *rest;

	while (!path_within(path, way->here.path))
		go_up(way);
	while ((rest = path_within(path, way->here.path))[0] != '\0')
		if (go_down(way, text_slice(way->arena, rest, strcspn(rest, "/"))) < 0)
			return -1;
	return 0;
}

void way_end(struct way *way)
{
	while (way->above.count > 0)
		go_up(way);
}
