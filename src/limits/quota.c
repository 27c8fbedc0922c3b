#include "limits/quota.h"

#include <errno.h>
#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "limits/unmapped.h"

/* Each file costs at least this, so that a flood of empty ones counts. */
#define FILE_COST ((uint64_t)4096)
#define BLOCK_BYTES 512
#define DEPTH_MAX 256

/* How fast a disk is taken to fill: 8 GB a second. */
#define BYTES_PER_MICROSECOND 8000
#define SHORTEST_WAIT MILLISECOND
#define LONGEST_WAIT (250 * MILLISECOND)

/* Near the limit, others' writes would call for a walk all the time. This part may slip by. */
#define SMALLEST_STEP_PART 32

struct quota_place {
	const char *path;
	bool is_first; /* on its file system */
	dev_t device;
	uint64_t free_bytes, free_files;
};

static uint64_t left_of(uint64_t limit, uint64_t used)
{
	return limit - MIN(limit, used);
}

/* Returns how much free space has fallen since the last call. */
static uint64_t read_fall(struct quota_place *place)
{
	struct statvfs disk;
	uint64_t fall;

	if (statvfs(place->path, &disk) < 0)
		return 0;
	fall = MAX(left_of(place->free_bytes, disk.f_bfree * disk.f_frsize),
	           left_of(place->free_files, disk.f_ffree) * FILE_COST);
	place->free_bytes = disk.f_bfree * disk.f_frsize;
	place->free_files = disk.f_ffree;
	return fall;
}

int quota_start(struct arena *arena, struct quota *quota, uint64_t limit,
                const struct strings *paths)
{
	*quota = (struct quota){ .limit = limit, .next_look = limit, .next_check = NEVER };
	if (limit == UINT64_MAX)
		return 0;
	clock_gettime(CLOCK_REALTIME_COARSE, &quota->began);
	for_each(path, paths) {
		struct quota_place place = { .path = *path, .is_first = true };
		bool nested = false;
		struct stat status;

		if (stat(*path, &status) < 0)
			return -1;
		place.device = status.st_dev;
		for_each(other, &quota->places) {
			place.is_first &= other->device != place.device;
			nested |= other->device == place.device && path_within(*path, other->path);
		}
		read_fall(&place);
		if (!nested)
			vector_push(arena, &quota->places, place);
		quota->next_check = 0;
	}
	return 0;
}

static bool is_recent(const struct quota *quota, const struct stat *status)
{
	return clock_compare(status->st_ctim, quota->began) >= 0;
}

/* What the command has made unreadable is taken to hold everything that the disk has lost. */
static uint64_t changed_bytes(const struct quota *quota, int parent, const char *name,
                              unsigned depth)
{
	auto_arena struct arena arena = { 0 };
	auto_close int folder = -1;
	struct strings names = { 0 };
	struct stat status;
	uint64_t total = 0;

	if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	if (is_recent(quota, &status))
		total = MAX((uint64_t)status.st_blocks * BLOCK_BYTES, FILE_COST);
	if (!S_ISDIR(status.st_mode))
		return total / MAX(status.st_nlink, 1);
	folder = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (depth == DEPTH_MAX || file_list(&arena, folder, ".", &names) < 0)
		return total > 0 && (depth == DEPTH_MAX || errno == EACCES) ? quota->fallen : total;
	for_each(child, &names)
		if (total <= quota->limit)
			total += changed_bytes(quota, folder, *child, depth + 1);
	return total;
}

bool quota_exceeded(struct quota *quota, int proc, int scratch)
{
	uint64_t used = 0;

	for_each(place, &quota->places)
		if (place->is_first)
			quota->fallen += read_fall(place);
	if (quota->fallen > quota->next_look) {
		used = unmapped_deleted_bytes(proc, scratch, quota->began);
		for_each(place, &quota->places)
			if (used <= quota->limit)
				used += changed_bytes(quota, AT_FDCWD, place->path, 0);
		quota->next_look = quota->fallen + MAX(left_of(quota->limit, used),
		                                       quota->limit / SMALLEST_STEP_PART);
	}
	if (quota->places.count > 0)
		quota->next_check =
		        clock_now() +
		        MIN(MAX(left_of(quota->next_look, quota->fallen) / BYTES_PER_MICROSECOND,
		                SHORTEST_WAIT),
		            LONGEST_WAIT);
	return used > quota->limit;
}
