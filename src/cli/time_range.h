/* --since and --until, as users type them. */
#pragma once

#include "base/error.h"
#include "report/common/request.h"

/* Either text may be NULL. NOW is in nanoseconds since 1970, as RANGE will be. */
int parse_time_range(const char *since, const char *until, uint64_t now, struct report_range *range,
		     struct error *error);
