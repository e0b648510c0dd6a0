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

#define UNKNOWN_COUNT_REASON "the clock ended the window, so it could not be read exactly"

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
