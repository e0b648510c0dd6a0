#include "base/intervals.h"

#include <string.h>
#include <sys/param.h>

#include "base/vec.h"

const struct interval *interval_after(const struct intervals *intervals, uint64_t time)
{
	size_t index = count_starting_by(intervals, time);

	index -= index && intervals->items[index - 1].end > time;
	return index < intervals->count ? &intervals->items[index] : NULL;
}

uint64_t intervals_cover(const struct intervals *intervals, uint64_t from, uint64_t until)
{
	uint64_t covered = 0;

	for (const struct interval *at = interval_after(intervals, from);
	     at && at < intervals->items + intervals->count && at->start < until; at++)
		covered += MIN(at->end, until) - MAX(at->start, from);
	return covered;
}

void intervals_add(struct intervals *intervals, struct interval new)
{
	const size_t after = count_starting_by(intervals, new.end);
	size_t first = after;

	for (; first && intervals->items[first - 1].end >= new.start; first--) {
		new.start = MIN(new.start, intervals->items[first - 1].start);
		new.end = MAX(new.end, intervals->items[first - 1].end);
	}

	const size_t later = intervals->count - after;

	vec_push(intervals, new);
	memmove(&intervals->items[first + 1], &intervals->items[after], later * sizeof(new));
	intervals->items[first] = new;
	intervals->count = first + 1 + later;
}

struct interval intervals_first_gap(const struct intervals *intervals, struct interval within)
{
	const struct interval *next = interval_after(intervals, within.start);

	if (next && next->start <= within.start) {
		within.start = MIN(next->end, within.end);
		next = interval_after(intervals, within.start);
	}
	if (next && next->start > within.start)
		within.end = MIN(within.end, next->start);
	return within;
}
