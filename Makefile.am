AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(CAP_NG_CFLAGS) $(MNL_CFLAGS) $(INIH_CFLAGS) \
	$(JANSSON_CFLAGS)
AM_CFLAGS = $(JAIL_CFLAGS)
AM_LDFLAGS = $(JAIL_LDFLAGS)
LDADD = libjail.a $(CAP_NG_LIBS) $(MNL_LIBS) $(INIH_LIBS) $(JANSSON_LIBS)

bin_PROGRAMS = jail
jail_SOURCES = src/cli/main.c

# Everything but main, so that the tests and the tools can link it.
noinst_LIBRARIES = libjail.a
include src/sources.am
nodist_libjail_a_SOURCES = generated/profiles.c generated/syscall_table.c

profiles = profiles/default.ini profiles/py.ini profiles/node.ini profiles/deno.ini \
	profiles/build.ini
exampledir = $(pkgdatadir)/profiles
dist_example_DATA = $(profiles)
dist_doc_DATA = README.md SECURITY.md ARCHITECTURE.md LICENSE

generated/profiles.c: tools/embed-profiles $(profiles) Makefile
	$(AM_V_GEN)$(MKDIR_P) generated && \
		(cd $(srcdir) && $(SHELL) tools/embed-profiles $(profiles)) >$@.tmp && mv $@.tmp $@

compile_syscalls_sources = tools/compile-syscalls.c src/policy/syscall_list.c src/base/arena.c \
	src/base/text.c src/base/vector.c
generated/compile-syscalls: $(compile_syscalls_sources) src/policy/syscall_list.h
	$(AM_V_GEN)$(MKDIR_P) generated && $(CC_FOR_BUILD) -std=gnu17 -D_GNU_SOURCE -I$(srcdir)/src \
		$(SECCOMP_CFLAGS) -o $@ $(compile_syscalls_sources:%=$(srcdir)/%) $(SECCOMP_LIBS)

generated/syscall_table.c: generated/compile-syscalls
	$(AM_V_GEN)generated/compile-syscalls $(host_cpu) >$@.tmp && mv $@.tmp $@

CLEANFILES = $(nodist_libjail_a_SOURCES) generated/compile-syscalls
EXTRA_DIST = tools/embed-profiles tools/compile-syscalls.c
