#include "report/load/filter.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

#include "model/sql_shape.h"

/* Beyond any time in a capture, and no difference of two overflows. */
#define FAR_NS (3LL << 60)

static int64_t since(uint64_t time, uint64_t origin)
{
	return time >= origin ? (int64_t)MIN(time - origin, FAR_NS)
			      : -(int64_t)MIN(origin - time, FAR_NS);
}

struct time_span filter_span(const struct report_filter *filter,
			     const struct report_capture *capture)
{
	const struct report_range *range = &filter->range;
	const uint64_t origin = range->clock == CLOCK_REALTIME ? capture->started_realtime
							       : capture->started_monotonic;

	if (!range->to)
		return (struct time_span){-FAR_NS, FAR_NS};
	return (struct time_span){since(range->from, origin), since(range->to, origin)};
}

bool span_has_window(struct time_span span, int64_t start, uint64_t duration_ns, bool is_manual)
{
	const int64_t end = start + (int64_t)duration_ns;

	return is_manual ? end > span.from && start <= span.to : span_has(span, end);
}

/* A label that is copied from a report may hold a pattern's brackets or backslashes. */
bool filter_takes_group(const struct report_filter *filter, const char *group)
{
	return !filter->label ||
	       (group && (!strcmp(filter->label, group) || !fnmatch(filter->label, group, 0)));
}

bool filter_takes_label(const struct report_filter *filter, const char *raw)
{
	if (filter_takes_group(filter, raw))
		return true;

	auto_free char *shape = raw ? sql_shape_of(raw) : NULL;

	return filter_takes_group(filter, shape);
}
