/* Sizes, times and counts. */
#include <inttypes.h>

#include "base/clock.h"
#include "policy/quantity.h"
#include "unit.h"

TEST(quantity_is_read_and_respelled)
{
	static const struct {
		const struct value_type *type;
		const char *typed, *standard;
		uint64_t number;
	} rows[] = {
		{ &size_type, "512m", "512M", 512 * MIB },
		{ &size_type, "512MB", "512M", 512 * MIB },
		{ &size_type, "512 MiB", "512M", 512 * MIB },
		{ &size_type, "1.5G", "1536M", 1536 * MIB },
		{ &size_type, ".5g", "512M", 512 * MIB },
		{ &size_type, "4096", "4K", 4 * KIB },
		{ &size_type, "4097 bytes", "4097", 4097 },
		{ &size_type, "1024T", "1024T", GIB << 20 },
		{ &size_type, "1.0000000000000000000000001G", "1G", GIB },
		{ &size_type, "None", "none", VALUE_NONE },
		{ &time_type, "30", "30s", 30 * SECOND },
		{ &time_type, "0.5", "500ms", 500 * MILLISECOND },
		{ &time_type, "0.0001s", "1ms", MILLISECOND },
		{ &time_type, "120 seconds", "2m", 120 * SECOND },
		{ &time_type, "1.5H", "90m", 5400 * SECOND },
		{ &time_type, "3650d", "3650d", SECOND * 86400 * 3650 },
		{ &cpus_type, "0.01", "0.01", 10 },
		{ &cpus_type, "2.50", "2.5", 2500 },
		{ &cpus_type, "1024", "1024", 1024000 },
		{ &count_type, "010", "10", 10 },
		{ &count_type, "4000000", "4000000", 4000000 },
	};

	for_each_of(row, rows) {
		struct value value = { .text = row->typed };
		struct error err;

		expect(row->type->parse(arena, &value, &err) == 0, "%s", err.cause);
		expect_text(row->typed, value.text, row->standard);
		expect(value.number == row->number, "<%s> gave %" PRIu64, row->typed, value.number);
	}
}

TEST(quantity_is_refused)
{
	static const struct {
		const struct value_type *type;
		const char *typed, *complaint;
	} rows[] = {
		{ &size_type, "", "not a size" },
		{ &size_type, "M", "not a size" },
		{ &size_type, "-1G", "not a size" },
		{ &size_type, "1,5G", "not a size" },
		{ &size_type, "1e9", "not a size" },
		{ &size_type, "5000.5", "not a size" },
		{ &size_type, "1 g gb", "not a size" },
		{ &size_type, "4095", "outside the range" },
		{ &size_type, "1025T", "outside the range" },
		/* These would wrap round to 1G and 1T. */
		{ &size_type, "18446744074783293440", "outside the range" },
		{ &size_type, "16777217T", "outside the range" },
		{ &time_type, "1h30m", "not a time" },
		{ &time_type, "0", "outside the range" },
		{ &time_type, "3651d", "outside the range" },
		{ &cpus_type, "nan", "not a number" },
		{ &cpus_type, "0.009", "outside the range" },
		{ &count_type, "1.5", "not a whole number" },
		{ &count_type, "0", "outside the range" },
	};

	for_each_of(row, rows) {
		struct value value = { .text = row->typed };
		struct error err;

		expect_error(row->typed, row->type->parse(arena, &value, &err), &err,
		             row->complaint);
	}
}

TEST(quantity_reads_what_it_writes)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		uint64_t bytes = (4 * KIB + unit_random(&seed) % MIB) << round % 30;
		uint64_t span =
		        (1 + unit_random(&seed) % 100000) * (round % 2 ? SECOND : MILLISECOND);
		struct value size = { .text = quantity_size(arena, bytes) };
		struct value time = { .text = quantity_time(arena, span) };
		struct error err;

		assert_int_equal(size_type.parse(arena, &size, &err), 0);
		assert_int_equal(size.number, bytes);
		assert_int_equal(time_type.parse(arena, &time, &err), 0);
		assert_int_equal(time.number, span);
	}
}
