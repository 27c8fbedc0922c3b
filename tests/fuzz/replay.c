/* Stands in for libFuzzer in make check, which runs in the folder that this was compiled in. */
#include "base/fd.h"
#include "base/path.h"
#include "fuzz.h"

static void replay_file(struct arena *arena, const char *path, fuzz_target *target)
{
	auto_close int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct buffer seed = buffer_new(arena);

	expect(fd >= 0 && fd_read_all(fd, MIB, &seed) == 0, "cannot read %s", path);
	for (size_t length = 0; length <= seed.length; length++) {
		auto_arena struct arena own = { 0 };

		target(&own, memcpy(arena_alloc(&own, length, 1), seed.data, length), length);
	}
}

void fuzz_replay(struct arena *arena, const char *name, fuzz_target *target)
{
	const char *folder = text_format(arena, "%s/corpus/%s", path_parent(arena, __FILE__), name);
	struct strings seeds = { 0 };

	file_list(arena, AT_FDCWD, folder, &seeds);
	expect(seeds.count > 0, "there are no seeds in %s", folder);
	for_each(seed, &seeds)
		replay_file(arena, path_join(arena, folder, *seed), target);
}
