#include "limits/lull.h"

#include <stdlib.h>

#include "base/fd.h"

/* The file holds the time on a CPU, the time spent waiting for one, and the number of turns. */
static bool read_counters(struct lull_thread *thread)
{
	char text[80] = "";
	char *at = text;

	if (pread(thread->schedstat, text, sizeof(text) - 1, 0) < 0)
		return false;
	thread->run_time = strtoull(at, &at, 10);
	strtoull(at, &at, 10);
	thread->turns = strtoull(at, &at, 10);
	/* A kernel that keeps no count shows zeros. */
	return thread->turns > 0;
}

/* A thread that keeps its CPU gets no new turn, and its time is brought up to date only later. */
static bool add_thread(struct lull *lull, int proc, const char *folder)
{
	auto_arena struct arena arena = { 0 };
	struct lull_thread *thread = &lull->threads[lull->count];

	if (lull->count == LULL_THREADS_MAX)
		return false;
	thread->schedstat =
	        openat(proc, text_format(&arena, "%s/schedstat", folder), O_RDONLY | O_CLOEXEC);
	lull->count++;
	/* Descriptors that are running short are needed elsewhere. */
	return thread->schedstat < getdtablesize() / 2 && read_counters(thread) &&
	       census_is_asleep(proc, folder);
}

static bool add_process(struct lull *lull, int proc, pid_t pid)
{
	auto_arena struct arena arena = { 0 };
	const char *tasks = text_format(&arena, "%d/task", pid);
	struct strings names = { 0 };

	if (file_list(&arena, proc, tasks, &names) < 0)
		return false;
	for_each(name, &names)
		if (!add_thread(lull, proc, text_format(&arena, "%s/%s", tasks, *name)))
			return false;
	return true;
}

void lull_begin(struct lull *lull, int proc, const struct census *census)
{
	bool begun = census_threads(census) <= LULL_THREADS_MAX;

	lull_end(lull);
	for_each(process, census)
		begun = begun && add_process(lull, proc, process->pid);
	if (!begun)
		lull_end(lull);
}

void lull_confirm(struct lull *lull, const struct census *census)
{
	/* One that ended during the census may have left a child that came too late for it. */
	if (census->lost_any || census_threads(census) != lull->count)
		lull_end(lull);
}

bool lull_holds(struct lull *lull)
{
	for (size_t i = 0; i < lull->count; i++) {
		const struct lull_thread *before = &lull->threads[i];
		struct lull_thread now = *before;

		if (!read_counters(&now) || now.turns != before->turns ||
		    now.run_time != before->run_time)
			lull_end(lull);
	}
	return lull->count > 0;
}

void lull_end(struct lull *lull)
{
	while (lull->count > 0)
		fd_close(&lull->threads[--lull->count].schedstat);
}
