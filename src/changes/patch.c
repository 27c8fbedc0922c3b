#include "changes/patch.h"

#include "base/fd.h"
#include "base/unicode.h"
#include "changes/listing.h"

#define BOLD "1"
#define RED "31"
#define GREEN "32"
#define YELLOW "33"
#define CYAN "36"

struct writer {
	const struct scan *scan;
	const struct engine *engine;
	struct patch_style style;
	struct buffer text;
	bool as_comment; /* git apply refuses paths in .git, and skips lines that it does not know
	                  */
};

static void put_line(struct writer *writer, const char *colour, const char *line, size_t length)
{
	struct buffer *text = &writer->text;
	bool coloured = colour && writer->style.coloured;

	if (coloured)
		buffer_format(text, "\x1b[%sm", colour);
	buffer_format(text, "%s", writer->as_comment ? "# " : "");
	if (writer->style.for_person || writer->as_comment)
		buffer_format(text, "%s",
		              unicode_printable(text->arena, line,
		                                length - (length > 0 && line[length - 1] == '\r'),
		                                "\t"));
	else
		buffer_add(text, line, length);
	buffer_format(text, "%s\n", coloured ? "\x1b[m" : "");
}

static void put(struct writer *writer, const char *colour, const char *line)
{
	put_line(writer, colour, line, strlen(line));
}

static const char *colour_of(char first)
{
	if (first == '@')
		return CYAN;
	if (first == '+')
		return GREEN;
	return first == '-' ? RED : NULL;
}

static void put_body(struct writer *writer, const struct comparison *comparison)
{
	const char *end = comparison->body + comparison->length;

	for (const char *line = comparison->body; line < end;) {
		const char *line_end = memchr(line, '\n', (size_t)(end - line)) ?: end;

		put_line(writer, colour_of(line[0]), line, (size_t)(line_end - line));
		line = line_end + 1;
	}
}

static bool has_controls(struct arena *arena, const struct comparison *comparison)
{
	const char *body = comparison->body;

	for (size_t i = 0; i < comparison->length; i++)
		if (body[i] == '\r' && body[i + 1] != '\n')
			return true;
	return strlen(unicode_printable(arena, body, comparison->length, "\t\n\r")) !=
	       comparison->length;
}

static unsigned git_mode(mode_t mode)
{
	if (S_ISLNK(mode))
		return S_IFLNK;
	return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
}

static void put_header(struct writer *writer, const struct change *change,
                       const struct comparison *comparison)
{
	struct arena *arena = writer->text.arena;
	bool existed = listing_has_content(change->before.st_mode);
	bool exists = listing_has_content(change->after.st_mode);
	unsigned old_mode = git_mode(change->before.st_mode);
	unsigned new_mode = git_mode(change->after.st_mode);
	const char *old_name = listing_quote(arena, "a/", change->path);
	const char *new_name = listing_quote(arena, "b/", change->path);
	const char *tab = strchr(change->path, ' ') ? "\t" : "";

	put(writer, BOLD, text_format(arena, "diff --git %s %s", old_name, new_name));
	if (!existed || !exists) {
		put(writer, BOLD,
		    text_format(arena, "%s file mode %o", exists ? "new" : "deleted",
		                exists ? new_mode : old_mode));
	} else if (old_mode != new_mode) {
		put(writer, BOLD, text_format(arena, "old mode %o", old_mode));
		put(writer, BOLD, text_format(arena, "new mode %o", new_mode));
	}
	if (!writer->style.for_person && !text_equal(comparison->before_id, comparison->after_id))
		put(writer, BOLD,
		    text_format(arena, "index %s..%s%s", comparison->before_id,
		                comparison->after_id,
		                existed && exists && old_mode == new_mode
		                        ? text_format(arena, " %o", new_mode)
		                        : ""));
	if (comparison->binary && comparison->length == 0) {
		put(writer, BOLD,
		    text_format(arena, "Binary files %s and %s differ",
		                existed ? old_name : "/dev/null", exists ? new_name : "/dev/null"));
	} else if (!comparison->binary && comparison->length > 0) {
		put(writer, BOLD,
		    text_format(arena, "--- %s%s", existed ? old_name : "/dev/null",
		                existed ? tab : ""));
		put(writer, BOLD,
		    text_format(arena, "+++ %s%s", exists ? new_name : "/dev/null",
		                exists ? tab : ""));
	}
}

static int put_file(struct writer *writer, const struct change *change, struct error *err)
{
	struct arena *arena = writer->text.arena;
	bool exact = !writer->style.for_person && !writer->as_comment;
	bool in_both = listing_has_content(change->before.st_mode) &&
	               listing_has_content(change->after.st_mode);
	struct comparison comparison;

	if (listing_compare(arena, writer->scan, writer->engine, change,
	                    exact ? ENGINE_AS_FOUND : ENGINE_BRIEF, &comparison, err) < 0)
		return -1;
	if (exact && has_controls(arena, &comparison) &&
	    listing_compare(arena, writer->scan, writer->engine, change, ENGINE_BINARY, &comparison,
	                    err) < 0)
		return -1;
	/* git apply refuses a header that changes nothing. */
	if (in_both && comparison.length == 0 && comparison.before_id[0] &&
	    text_equal(comparison.before_id, comparison.after_id) &&
	    git_mode(change->before.st_mode) == git_mode(change->after.st_mode))
		return 0;
	put_header(writer, change, &comparison);
	put_body(writer, &comparison);
	return 0;
}

/* A patch knows nothing of folders, or of any mode bit but the owner's x. */
static void put_remarks(struct writer *writer, const struct change *change)
{
	struct arena *arena = writer->text.arena;
	const struct change *next =
	        change + 1 < writer->scan->changes.items + writer->scan->changes.count ? change + 1
	                                                                               : NULL;
	const char *name = listing_quote(arena, "", change->path);
	mode_t before = change->before.st_mode;
	mode_t after = change->after.st_mode;

	if ((before & S_IFMT) == (after & S_IFMT) && SCAN_MODE(before) != SCAN_MODE(after) &&
	    (S_ISDIR(after) || git_mode(before) == git_mode(after) || (after & ~before & 0066)))
		put(writer, YELLOW,
		    text_format(arena, "# mode of %s: %o -> %o", name, SCAN_MODE(before),
		                SCAN_MODE(after)));
	else if (S_ISDIR(before) != S_ISDIR(after) &&
	         !(next && text_after(next->path, text_format(arena, "%s/", change->path))))
		put(writer, YELLOW,
		    text_format(arena, "# empty folder %s is %s", name,
		                S_ISDIR(after) ? "added" : "removed"));
}

static int put_change(struct writer *writer, const struct change *change, struct error *err)
{
	enum listing_place place = listing_place(change);
	bool existed = listing_has_content(change->before.st_mode);
	bool exists = listing_has_content(change->after.st_mode);
	struct change half = *change;

	writer->as_comment = false;
	if (place == PLACE_GIT_INTERNAL)
		return 0;
	put_remarks(writer, change);
	if (place == PLACE_GIT_PROGRAM)
		put(writer, YELLOW, "# this file can make git run a program:");
	writer->as_comment = place == PLACE_GIT_PROGRAM && !writer->style.for_person;
	if (!existed || !exists ||
	    S_ISLNK(change->before.st_mode) == S_ISLNK(change->after.st_mode))
		return existed || exists ? put_file(writer, change, err) : 0;
	/* Between a file and a link, git takes a deletion and an addition. */
	half.after.st_mode = 0;
	if (put_file(writer, &half, err) < 0)
		return -1;
	half = *change;
	half.before.st_mode = 0;
	return put_file(writer, &half, err);
}

static int flush(struct writer *writer, int fd, struct error *err)
{
	struct arena *arena = writer->text.arena;
	int result = fd_write_all(fd, writer->text.data, writer->text.length) < 0
	                     ? fail_errno(err, "cannot write the patch")
	                     : 0;

	arena_release(arena);
	writer->text = buffer_new(arena);
	return result;
}

int patch_write(const struct scan *scan, struct patch_style style, int fd, struct error *err)
{
	auto_arena struct arena arena = { 0 };
	struct writer writer = { scan, engine_load(scan->set->arena, err), style,
		                 buffer_new(&arena), false };
	const char *internals = listing_internals(&arena, scan);

	if (!writer.engine)
		return -1;
	if (internals)
		put(&writer, YELLOW, text_format(&arena, "# %s", internals));
	for_each(path, &scan->skipped)
		put(&writer, YELLOW,
		    text_format(&arena, "# %s is a socket or a FIFO, and is left out",
		                listing_quote(&arena, "", *path)));
	for_each(change, &scan->changes)
		if (put_change(&writer, change, err) < 0 || flush(&writer, fd, err) < 0)
			return -1;
	return flush(&writer, fd, err);
}
