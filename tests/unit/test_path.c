/* Paths as text. */
#include "base/path.h"
#include "unit.h"

TEST(path_is_joined)
{
	static const struct {
		const char *folder, *name, *joined;
	} rows[] = {
		{ "/a", "b", "/a/b" }, { "/a/", "b", "/a/b" }, { "/", "b", "/b" },
		{ "/a", "/b", "/b" },  { "/a", "", "/a" },     { "/a", "../b", "/a/../b" },
	};

	for_each_of(row, rows)
		expect_text(row->name, path_join(arena, row->folder, row->name), row->joined);
}

TEST(path_is_made_normal_and_split)
{
	static const struct {
		const char *path, *normal, *parent, *name;
	} rows[] = {
		{ "/", "/", "/", "" },
		{ "/a", "/a", "/", "a" },
		{ "//a///b/", "/a/b", "/a", "b" },
		{ "/a/./b/.", "/a/b", "/a", "b" },
		{ "/a/b/../c", "/a/c", "/a", "c" },
		{ "/a/..", "/", "/", "" },
		{ "/../../a", "/a", "/", "a" },
		{ "/.../..a/.b", "/.../..a/.b", "/.../..a", ".b" },
	};

	for_each_of(row, rows) {
		expect_text(row->path, path_normal(arena, row->path), row->normal);
		expect_text(row->normal, path_parent(arena, row->normal), row->parent);
		expect_text(row->normal, path_name(row->normal), row->name);
	}
}

TEST(path_is_within_a_folder)
{
	static const struct {
		const char *path, *folder, *rest;
	} rows[] = {
		{ "/a/b/c", "/a", "b/c" }, { "/a", "/a", "" },    { "/a", "/", "a" },
		{ "/", "/", "" },          { "/ab", "/a", NULL }, { "/a", "/a/b", NULL },
		{ "a", "/", NULL },        { "~/a", "~", "a" },   { "~a", "~", NULL },
	};

	for_each_of(row, rows)
		expect_text(row->path, path_within(row->path, row->folder), row->rest);
}

TEST(path_sorts_directly_after_its_folder)
{
	static const char *const sorted[] = { "/",    "/a",   "/a/b", "/a/b/c", "/a/z",   "/a\x01",
		                              "/a b", "/a-b", "/ab",  "/b",     "/\u00e9" };

	for_each_of(a, sorted) {
		for_each_of(b, sorted) {
			int order = path_compare(*a, *b);

			expect((order < 0) == (a < b) && (order > 0) == (a > b),
			       "<%s> and <%s> gave %d", *a, *b, order);
		}
	}
}
