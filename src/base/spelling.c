#include "base/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#define WORD_MAX 48

static bool alike(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts the insertions, deletions, replacements and swaps of neighbours that turn a into b. */
static unsigned edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned cost[WORD_MAX + 1][WORD_MAX + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			if (i == 0 || j == 0) {
				cost[i][j] = (unsigned)(i + j);
				continue;
			}
			cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
			                 cost[i - 1][j - 1] + !alike(a[i - 1], b[j - 1]));
			if (i > 1 && j > 1 && alike(a[i - 1], b[j - 2]) &&
			    alike(a[i - 2], b[j - 1]))
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[a_length][b_length];
}

void spelling_offer(struct spelling *spelling, const char *known)
{
	size_t typed_length = strlen(spelling->typed);
	size_t known_length = strlen(known);
	unsigned distance;
	bool near;

	if (typed_length > WORD_MAX || known_length > WORD_MAX)
		return;
	distance = edit_distance(spelling->typed, typed_length, known, known_length);
	near = distance <= 1 + typed_length / 3 ||
	       (typed_length >= 3 && strcasestr(known, spelling->typed));
	if (near && (!spelling->nearest || distance < spelling->distance)) {
		spelling->nearest = known;
		spelling->distance = distance;
	}
}

int spelling_suggest(const struct spelling *spelling, const char *fallback, struct error *err)
{
	if (spelling->nearest)
		return fail_remedy(err, "did you mean \"%s\"?", spelling->nearest);
	return fail_remedy(err, "%s", fallback);
}
