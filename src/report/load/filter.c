#include "report/load/filter.h"

#include <fnmatch.h>
#include <string.h>

#include "model/sql_shape.h"

struct time_span filter_span(const struct report_filter *filter,
			     const struct report_capture *capture)
{
	const struct capture_span span = span_of_range(capture, &filter->range);

	return (struct time_span){span.from, span.to};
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
