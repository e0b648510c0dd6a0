/* What a report's filter means for the rows of one capture. */
#pragma once

#include "report/common/selection.h"

/* After FROM and no later than TO, in the times of a capture. */
struct time_span {
	int64_t from;
	int64_t to;
};

/* The filter's range. Without one, it has every time that a capture can hold. */
struct time_span filter_span(const struct report_filter *filter,
			     const struct report_capture *capture);

static inline bool span_has(struct time_span span, int64_t time)
{
	return time > span.from && time <= span.to;
}

/* A manual window may stay open across many ranges, and is in each. Another is where it ended. */
bool span_has_window(struct time_span span, int64_t start, uint64_t duration_ns, bool is_manual);
/* A window's label is chosen as it is, or by its shape. RAW may be NULL. */
bool filter_takes_label(const struct report_filter *filter, const char *raw);
/* For a label that is a shape already. */
bool filter_takes_group(const struct report_filter *filter, const char *group);

/* As for the recorder, time that a request waited for its client does not make it slow. */
static inline bool filter_takes_duration(const struct report_filter *filter, uint64_t duration_ns,
					 uint64_t client_ns)
{
	return !filter->slower_than_ns || duration_ns >= filter->slower_than_ns + client_ns;
}

/* Whether it leaves out any of a capture's windows, but for --window. */
static inline bool filter_narrows(const struct report_filter *filter)
{
	return filter->range.to || filter->label || filter->slower_than_ns;
}
