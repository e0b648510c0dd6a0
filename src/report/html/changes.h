/* What --compare found, for the page. */
#pragma once

#include <jansson.h>

#include "report/compare/changes.h"

/* An object. CAUSES are those that the page shows. */
json_t *html_comparison(const struct report_comparison *comparison, const struct causes *causes);
