/* The part of the HTML page's data that is small: the summary and the notes. */
#pragma once

#include <jansson.h>

#include "report/common/causes.h"

/* The page can name this many of the heaviest. A few windows' may be light among all. */
#define PAGE_CAUSES 1000

static inline int64_t index_or_none(uint32_t index)
{
	return index == NO_INDEX ? -1 : (int64_t)index;
}

/* An array, by state. */
json_t *times_json(const struct pg_times *times);
json_t *percentiles_json(const struct histogram *histogram);
/* An object, for a selection of one rule. */
json_t *html_summary(const struct report_request *request, const struct causes *causes);
