/* The pprof profile that the daemon serves: summed over its windows, within scrapers' limits. */
#pragma once

#include "report/format.h"

extern const struct report_format scraped_pprof_format;
