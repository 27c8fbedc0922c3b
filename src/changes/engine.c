#include "changes/engine.h"

#include <dlfcn.h>
#include <git2.h>
#include <stdio.h>

#define LIBRARY "libgit2.so." LIBGIT2_SOVERSION

/* Past this, content is only said to differ. */
#define CONTENT_MAX (256 * MIB)

#define FUNCTIONS(X) \
	X(git_libgit2_init); \
	X(git_odb_hash); \
	X(git_patch_from_buffers); \
	X(git_patch_to_buf); \
	X(git_patch_line_stats); \
	X(git_patch_free); \
	X(git_buf_dispose)

struct engine {
#define DECLARE(name) __typeof__(name) *(name)
	FUNCTIONS(DECLARE);
};

const struct engine *engine_load(struct arena *arena, struct error *err)
{
	struct engine *engine = arena_alloc(arena, 1, sizeof(*engine));
	void *library = dlopen(LIBRARY, RTLD_NOW);
	bool complete = library;

#define FIND(name) complete = complete && (engine->name = dlsym(library, #name))
	FUNCTIONS(FIND);
	if (complete && engine->git_libgit2_init() > 0)
		return engine;
	error_set(err, 0,
	          "install libgit2 " LIBGIT2_SOVERSION ", or build jail again on this machine",
	          "cannot load " LIBRARY ", which shows changes");
	return NULL;
}

static void name_content(const struct engine *engine, const struct content *content, char *text)
{
	git_oid id = { 0 };

	if (content)
		engine->git_odb_hash(&id, content->bytes, content->length, GIT_OBJECT_BLOB);
	for (size_t i = 0; i < 20; i++)
		snprintf(text + 2 * i, 3, "%02x", id.id[i]);
}

static void take_body(struct arena *arena, const git_buf *text, struct comparison *comparison)
{
	static const char *const starts[] = { "\n@@ ", "\nGIT binary patch\n", "\nBinary files " };
	const char *end = text->ptr + text->size;

	for_each_of(start, starts) {
		const char *body = text->size > 0
		                           ? memmem(text->ptr, text->size, *start, strlen(*start))
		                           : NULL;

		if (!body)
			continue;
		comparison->binary = start != starts;
		if (start != starts + 2) {
			comparison->length = (size_t)(end - body) - 1;
			comparison->body = text_slice(arena, body + 1, comparison->length);
		}
		return;
	}
}

int engine_compare(struct arena *arena, const struct engine *engine, const struct content *before,
                   const struct content *after, enum engine_form form,
                   struct comparison *comparison, struct error *err)
{
	const struct content nothing = { 0 };
	const struct content *old = before ?: &nothing;
	const struct content *new = after ?: &nothing;
	git_diff_options options = GIT_DIFF_OPTIONS_INIT;
	git_buf text = { 0 };
	git_patch *patch = NULL;
	bool compared;

	*comparison = (struct comparison){ .body = "",
		                           .binary = MAX(old->length, new->length) > CONTENT_MAX };
	if (comparison->binary)
		return 0;
	options.flags = (form == ENGINE_BRIEF ? 0 : GIT_DIFF_SHOW_BINARY) |
	                (form == ENGINE_BINARY ? GIT_DIFF_FORCE_BINARY : 0);
	name_content(engine, before, comparison->before_id);
	name_content(engine, after, comparison->after_id);
	compared = engine->git_patch_from_buffers(&patch, old->bytes, old->length, "f", new->bytes,
	                                          new->length, "f", &options) == 0 &&
	           engine->git_patch_to_buf(&text, patch) == 0 &&
	           engine->git_patch_line_stats(NULL, &comparison->added, &comparison->removed,
	                                        patch) == 0;
	if (compared)
		take_body(arena, &text, comparison);
	engine->git_buf_dispose(&text);
	engine->git_patch_free(patch);
	return compared ? 0 : fail(err, "libgit2 could not compare them");
}
