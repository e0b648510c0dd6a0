/* The part of the HTML page's data that is small: the summary and the notes. */
#pragma once

#include <jansson.h>

#include "report/common/causes.h"

/* The page names this many of the heaviest. */
#define PAGE_CAUSES (CAUSES_SHOWN + 1)

static inline int64_t index_or_none(uint32_t index)
{
	return index == NO_INDEX ? -1 : (int64_t)index;
}

/* An object, for a selection of one rule. */
json_t *html_summary(const struct causes *causes);
