/*
 * Runs at build time. Writes the C source of the system call table and of the compiled argument
 * rules for one architecture, so that jail itself never has to load libseccomp.
 *
 *     compile-syscalls x86_64|aarch64 >syscall_table.c
 */
#include <err.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "policy/syscalls.h"

/* The calls from this number on have the same number on every architecture. */
#define FIRST_SHARED_NUMBER 424

static void check(int result, const char *what)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s: %s", what, strerror(-result));
}

/* Returns N where the groups list the call as NAME=N, or -1. */
static int stated_number(const char *name)
{
	auto_arena struct arena arena = { 0 };

	for (const struct syscall_group *group = syscall_groups; group->name; group++) {
		const char *calls = text_format(&arena, " %s", group->calls);
		const char *found = strstr(calls, text_format(&arena, " %s=", name));

		if (found)
			return (int)strtol(strchr(found, '=') + 1, NULL, 10);
	}
	return -1;
}

/* Returns -1 if the architecture lacks the call. */
static int number_of(uint32_t arch, const char *name)
{
	int known = seccomp_syscall_resolve_name_arch(arch, name);
	int stated = stated_number(name);

	if (stated < 0 && known == __NR_SCMP_ERROR)
		errx(EXIT_FAILURE, "libseccomp does not know the call %s", name);
	if (stated >= 0 && (stated < FIRST_SHARED_NUMBER || stated >= SYSCALL_NUMBERS ||
	                    (known >= 0 && known != stated)))
		errx(EXIT_FAILURE, "the number of %s is wrong", name);
	return MAX(MAX(known, stated), -1);
}

static bool has_rules(const char *name)
{
	for (const struct argument_rule *rule = argument_rules; rule->calls; rule++)
		if (text_among(name, rule->calls))
			return true;
	return false;
}

static void print_table(struct arena *arena, uint32_t arch)
{
	puts("const struct syscall syscalls[] = {");
	for (size_t group = 0; syscall_groups[group].name; group++) {
		struct strings calls = text_split(arena, syscall_groups[group].calls, " ");

		for_each(call, &calls) {
			const char *name = text_slice(arena, *call, strcspn(*call, "="));

			printf("\t{ \"%s\", %d, &syscall_groups[%zu], %d },\n", name,
			       number_of(arch, name), group, has_rules(name));
		}
	}
	puts("\t{ 0 },\n};\n");
}

static struct scmp_arg_cmp comparison(const struct argument_test *test)
{
	if (test->kind == TEST_MASKED)
		return SCMP_CMP64(test->index, SCMP_CMP_MASKED_EQ, test->mask, test->value);
	return SCMP_CMP64(test->index, test->kind == TEST_EQUAL ? SCMP_CMP_EQ : SCMP_CMP_GE,
	                  test->value, 0);
}

/*
 * libseccomp takes a number as the builder's own, and cannot translate one that it has no name for.
 * So the rules are compiled for the builder, with the target's numbers, and print_program puts the
 * target's name on the result. Both architectures are 64-bit and little-endian.
 */
static void add_rule(struct arena *arena, scmp_filter_ctx context, uint32_t arch,
                     const struct argument_rule *rule)
{
	struct strings calls = text_split(arena, rule->calls, " ");
	struct scmp_arg_cmp comparisons[COUNT_OF(rule->tests)];
	unsigned count = 0;

	for_each_of(test, rule->tests)
		if (test->kind != TEST_NONE)
			comparisons[count++] = comparison(test);
	for_each(call, &calls) {
		int number = number_of(arch, *call);

		/* A trap takes no errno in libseccomp, so a trace stands in for it. */
		if (number >= 0)
			check(seccomp_rule_add_exact_array(context,
			                                   SCMP_ACT_TRACE((unsigned)rule->error),
			                                   number, count, comparisons),
			      *call);
	}
}

static void print_program(scmp_filter_ctx context, uint32_t arch)
{
	FILE *program = tmpfile();
	struct sock_filter instruction;
	size_t count = 0;

	if (!program)
		err(EXIT_FAILURE, "cannot make a temporary file");
	check(seccomp_export_bpf(context, fileno(program)), "export");
	if (fseek(program, 0, SEEK_SET) != 0)
		err(EXIT_FAILURE, "cannot read the program back");
	puts("const struct sock_filter filter_argument_program[] = {");
	for (; fread(&instruction, sizeof(instruction), 1, program) == 1; count++) {
		if (count == 1 && instruction.k != seccomp_arch_native())
			errx(EXIT_FAILURE,
			     "libseccomp's program does not start by checking the architecture");
		if (count == 1)
			instruction.k = arch;
		if (instruction.code == (BPF_RET | BPF_K) &&
		    (instruction.k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE)
			instruction.k = SECCOMP_RET_USER_NOTIF | (instruction.k & SECCOMP_RET_DATA);
		printf("\t{ 0x%02x, %u, %u, 0x%08x },\n", instruction.code, instruction.jt,
		       instruction.jf, instruction.k);
	}
	printf("};\n\nconst size_t filter_argument_length = %zu;\n", count);
	fclose(program);
}

int main(int argc, char **argv)
{
	auto_arena struct arena arena = { 0 };
	uint32_t arch = argc == 2 ? seccomp_arch_resolve_name(argv[1]) : 0;
	scmp_filter_ctx context = seccomp_init(SCMP_ACT_ALLOW);

	if (!context || (arch != SCMP_ARCH_X86_64 && arch != SCMP_ARCH_AARCH64))
		errx(EXIT_FAILURE, "usage: compile-syscalls x86_64|aarch64");
	for (const struct argument_rule *rule = argument_rules; rule->calls; rule++)
		add_rule(&arena, context, arch, rule);
	/* The two calls with rules that programs make most come first. */
	check(seccomp_syscall_priority(context, number_of(arch, "openat"), 255), "priority");
	check(seccomp_syscall_priority(context, number_of(arch, "ioctl"), 254), "priority");
	puts("/* Generated by compile-syscalls. */\n#include \"confine/filter.h\"\n");
	print_table(&arena, arch);
	print_program(context, arch);
	seccomp_release(context);
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
