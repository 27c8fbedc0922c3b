#include "policy/quantity.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/clock.h"

#define FRACTION_DIGITS_MAX 18

struct unit {
	const char *suffix;    /* as printed */
	const char *spellings; /* as read, in lower case */
	uint64_t factor;
};

struct quantity {
	const char *noun;
	const char *examples;
	uint64_t bare_factor; /* of a number without a unit */
	uint64_t step;        /* amounts are rounded up to a multiple of it */
	uint64_t min, max;
	const char *range;
	struct unit units[6]; /* largest first */
};

static const struct quantity size_quantity = {
	"size",
	"512M or 1.5G",
	1,
	1,
	4 * KIB,
	GIB << 20,
	"4K to 1024T",
	{ { "T", "t tb tib ti", GIB << 10 },
	  { "G", "g gb gib gi", GIB },
	  { "M", "m mb mib mi", MIB },
	  { "K", "k kb kib ki", KIB },
	  { "", "b byte bytes", 1 } },
};

static const struct quantity time_quantity = {
	"time",
	"30s, 500ms, 5m or 1h",
	SECOND,
	MILLISECOND,
	MILLISECOND,
	SECOND * 86400 * 3650,
	"1ms to 3650d",
	{ { "d", "d day days", 86400 * SECOND },
	  { "h", "h hr hour hours", 3600 * SECOND },
	  { "m", "m min mins minute minutes", 60 * SECOND },
	  { "s", "s sec secs second seconds", SECOND },
	  { "ms", "ms msec", MILLISECOND } },
};

static const struct quantity cpus_quantity = {
	"number of CPUs", "2 or 0.5", 1000, 1, 10, 1024000, "0.01 to 1024", { { 0 } },
};

static const struct quantity count_quantity = {
	"whole number", "100", 1, 1, 1, 4000000, "1 to 4000000", { { 0 } },
};

/* Returns the factor of the unit, or 0. */
static uint64_t read_unit(struct arena *arena, const struct quantity *quantity, const char *text)
{
	char *word = text_trim(arena, text);

	for (char *letter = word; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	for (const struct unit *unit = quantity->units; unit->suffix; unit++)
		if (text_among(word, unit->spellings))
			return unit->factor;
	return word[0] == '\0' ? quantity->bare_factor : 0;
}

/* Reads DIGITS[.DIGITS][UNIT] exactly. An amount too large to hold comes out above the maximum. */
static bool read_amount(struct arena *arena, const struct quantity *quantity, const char *text,
                        uint64_t *amount)
{
	size_t whole_digits = strspn(text, "0123456789");
	const char *fraction = text + whole_digits + (text[whole_digits] == '.');
	size_t fraction_digits = strspn(fraction, "0123456789");
	uint64_t factor = read_unit(arena, quantity, fraction + fraction_digits);
	uint64_t whole = 0;
	uint64_t numerator = 0;
	uint64_t denominator = 1;

	if (factor == 0 || whole_digits + fraction_digits == 0)
		return false;
	for (size_t i = 0; i < whole_digits; i++)
		whole = MIN(whole * 10 + (uint64_t)(text[i] - '0'), quantity->max / factor + 1);
	for (size_t i = 0; i < MIN(fraction_digits, FRACTION_DIGITS_MAX); i++) {
		numerator = numerator * 10 + (uint64_t)(fraction[i] - '0');
		denominator *= 10;
	}
	*amount = whole * factor + (uint64_t)((__uint128_t)numerator * factor / denominator);
	*amount = roundup(*amount, quantity->step);
	return factor > 1 || numerator == 0;
}

static const char *spell(struct arena *arena, const struct quantity *quantity, uint64_t amount)
{
	for (const struct unit *unit = quantity->units; unit->suffix; unit++)
		if (amount % unit->factor == 0)
			return text_format(arena, "%" PRIu64 "%s", amount / unit->factor,
			                   unit->suffix);
	return text_format(arena, "%.10g", (double)amount / (double)quantity->bare_factor);
}

static int parse(struct arena *arena, const struct quantity *quantity, struct value *value,
                 struct error *err)
{
	const char *remedy =
	        text_format(arena, "write it like %s, or none for no limit", quantity->examples);

	if (strcasecmp(value->text, "none") == 0) {
		value->text = "none";
		value->number = VALUE_NONE;
		return 0;
	}
	if (!read_amount(arena, quantity, value->text, &value->number))
		return fail_hint(err, remedy, "\"%s\" is not a %s", value->text, quantity->noun);
	if (value->number < quantity->min || value->number > quantity->max)
		return fail_hint(err, remedy, "\"%s\" is outside the range %s", value->text,
		                 quantity->range);
	value->text = spell(arena, quantity, value->number);
	return 0;
}

static int parse_size(struct arena *arena, struct value *value, struct error *err)
{
	return parse(arena, &size_quantity, value, err);
}

static int parse_time(struct arena *arena, struct value *value, struct error *err)
{
	return parse(arena, &time_quantity, value, err);
}

static int parse_cpus(struct arena *arena, struct value *value, struct error *err)
{
	return parse(arena, &cpus_quantity, value, err);
}

static int parse_count(struct arena *arena, struct value *value, struct error *err)
{
	return parse(arena, &count_quantity, value, err);
}

const struct value_type size_type = { parse_size, FORM_COUNT, false };
const struct value_type time_type = { parse_time, FORM_TIME, false };
const struct value_type cpus_type = { parse_cpus, FORM_THOUSANDTHS, false };
const struct value_type count_type = { parse_count, FORM_COUNT, false };

const char *quantity_size(struct arena *arena, uint64_t bytes)
{
	return spell(arena, &size_quantity, bytes);
}

const char *quantity_time(struct arena *arena, uint64_t microseconds)
{
	return spell(arena, &time_quantity, microseconds);
}
