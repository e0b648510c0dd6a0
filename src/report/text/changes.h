/* What --compare found, which leads the report of its rule. */
#pragma once

#include "report/compare/changes.h"
#include "report/text/screen.h"

void print_changes(const struct screen *screen, const struct report_comparison *comparison);
