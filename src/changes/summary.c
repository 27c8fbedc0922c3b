#include "changes/summary.h"

#include "changes/listing.h"
#include "changes/originals.h"

struct row {
	const struct change *change;
	size_t added, removed;
	bool binary, conflict, runs_program;
};

struct rows {
	vector_of(struct row);
};

static int take_rows(const struct scan *scan, struct rows *rows, struct error *err)
{
	const struct engine *engine = engine_load(scan->set->arena, err);

	if (!engine)
		return -1;
	for_each(change, &scan->changes) {
		auto_arena struct arena arena = { 0 };
		enum listing_place place = listing_place(change);
		bool conflict = originals_conflict(scan, change);
		struct comparison comparison;

		if (place == PLACE_GIT_INTERNAL && !conflict)
			continue;
		if (listing_compare(&arena, scan, engine, change, ENGINE_BRIEF, &comparison, err) <
		    0)
			return -1;
		vector_push(scan->set->arena, rows,
		            { change, comparison.added, comparison.removed, comparison.binary,
		              conflict, place == PLACE_GIT_PROGRAM });
	}
	return 0;
}

static const char *status_of(const struct change *change)
{
	if (change->before.st_mode == 0)
		return "added";
	return change->after.st_mode == 0 ? "deleted" : "modified";
}

static const char *type_of(const struct change *change)
{
	mode_t mode = change->after.st_mode ?: change->before.st_mode;

	if (S_ISDIR(mode))
		return "folder";
	return S_ISLNK(mode) ? "link" : "file";
}

const char *summary_text(const struct scan *scan, struct error *err)
{
	struct arena *arena = scan->set->arena;
	const char *internals = listing_internals(arena, scan);
	struct buffer text = buffer_new(arena);
	struct rows rows = { 0 };
	struct row total = { 0 };

	if (take_rows(scan, &rows, err) < 0)
		return NULL;
	for_each(row, &rows) {
		const char *size =
		        row->binary ? "binary"
		                    : text_format(arena, "+%zu -%zu", row->added, row->removed);

		buffer_format(&text, "%-9s %-13s %s%s%s\n", status_of(row->change),
		              text_equal(type_of(row->change), "file") ? size
		                                                       : type_of(row->change),
		              listing_quote(arena, "", row->change->path),
		              row->runs_program ? "  (can make git run a program)" : "",
		              row->conflict ? "  (conflict)" : "");
		total.added += row->added;
		total.removed += row->removed;
	}
	if (internals)
		buffer_format(&text, "%s\n", internals);
	buffer_format(&text, "%zu path%s changed in %s, +%zu -%zu\n", rows.count,
	              rows.count == 1 ? "" : "s", listing_quote(arena, "", scan->set->workspace),
	              total.added, total.removed);
	return text.data;
}

static json_t *mode_json(struct arena *arena, mode_t mode)
{
	return json_from_text(mode ? text_format(arena, "%o", (mode & S_IFMT) | SCAN_MODE(mode))
	                           : NULL);
}

json_t *summary_json(const struct scan *scan, struct error *err)
{
	struct arena *arena = scan->set->arena;
	struct rows rows = { 0 };
	json_t *changes;

	if (take_rows(scan, &rows, err) < 0)
		return NULL;
	changes = json_array();
	for_each(row, &rows)
		json_array_append_new(
		        changes,
		        json_pack("{so ss ss so so sI sI sb sb sb}", "path",
		                  json_from_text(row->change->path), "status",
		                  status_of(row->change), "type", type_of(row->change), "old_mode",
		                  mode_json(arena, row->change->before.st_mode), "new_mode",
		                  mode_json(arena, row->change->after.st_mode), "lines_added",
		                  (json_int_t)row->added, "lines_removed", (json_int_t)row->removed,
		                  "binary", row->binary, "conflict", row->conflict, "runs_program",
		                  row->runs_program));
	return json_pack("{si so so sI}", "version", 1, "workspace",
	                 json_from_text(scan->set->workspace), "changes", changes,
	                 "git_internal_changes", (json_int_t)(scan->changes.count - rows.count));
}
