#include "report/common/allowance.h"

#include <errno.h>

#include "base/format.h"

#define LEAST_BYTES (64ULL << 20)
#define MOST_BYTES (2ULL << 30)
/* A recording whose every stack differs needs about half of this. */
#define EXPANSION 16

uint64_t allowance_limit(const struct allowance *allowance)
{
	return allowance->capture_bytes < (MOST_BYTES - LEAST_BYTES) / EXPANSION
		       ? LEAST_BYTES + EXPANSION * allowance->capture_bytes
		       : MOST_BYTES;
}

bool allowance_take(struct allowance *allowance, uint64_t bytes)
{
	allowance->used += bytes;
	return allowance->used <= allowance_limit(allowance);
}

int allowance_refuse(const struct allowance *allowance, const char *what, struct error *error)
{
	const uint64_t limit = allowance_limit(allowance);

	if (limit == MOST_BYTES)
		return error_set(
			error, -EFBIG,
			"%s needs more than %s of memory, the limit for a report: name fewer "
			"captures, choose a --window, or use a format that sums, such as text",
			what, format_bytes(limit).text);
	return error_set(
		error, -EFBIG,
		"%s needs more than %s of memory, the limit for %s of captures (%s, and %d "
		"times their size). A recording does not expand so far: it is damaged, "
		"or was made up; --window may still show a part",
		what, format_bytes(limit).text, format_bytes(allowance->capture_bytes).text,
		format_bytes(LEAST_BYTES).text, EXPANSION);
}
