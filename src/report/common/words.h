/* Counts and shares as people read them. */
#pragma once

#include "base/format.h"
#include "report/common/selection.h"

/* "1,234,567". */
struct formatted grouped(uint64_t number);
/* "12.5%". */
struct formatted percentage(uint64_t part, uint64_t whole);
/* A duration, or a count of the chosen event. */
struct formatted weight_in_words(const struct selection *selection, uint64_t weight);

/* "4.20 s", "12 min 30 s", "26 h 10 min". */
struct formatted length_in_words(uint64_t ns);
/* "from 2026-01-31 14:05:00 CET to 14:15:00". FROM may be 0, or TO be RANGE_NO_END. */
char *range_in_words(uint64_t from, uint64_t to);
/* "14:05:09.042", after its date if the selection covers several days. */
char *opening_in_words(const struct selection *selection, const struct report_window *window);
/* "with a label like 'GET *', slower than 50 ms": the filter but for its range; or "". */
char *filters_in_words(const struct selection *selection);

/* "2 abandoned and 1 still open": what RULE's percentiles leave out; NULL if nothing. */
char *exclusions_in_words(const struct report_rule *rule);

/* " on :8080, :8443 and 2 more", of all the listeners or the inferred ones; or "". */
char *listeners_in_words(const struct selection *selection, bool only_inferred);
/* "HTTP 503", "its client gave up", both, or "". A status that is no error is left out. */
char *outcome_in_words(const struct report_window *window);

/* "shop.service", of "/system.slice/shop.service". */
const char *cgroup_name(const char *path);
/* "shop.service used its CPU quota of 50 ms per 100 ms". */
char *quota_in_words(const struct report_quota *quota);

#define UNKNOWN_COUNT_REASON "the clock ended the window, or it ran on a CPU with no counter for it"

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
