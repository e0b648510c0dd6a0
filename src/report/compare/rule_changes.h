/* Studies one rule on both sides, and puts what it finds into words. */
#pragma once

#include "report/compare/changes.h"

/* Adds the changes and notes, and PAIR itself if it could be compared. */
int find_rule_changes(struct report_comparison *comparison, struct compared_rule pair,
		      struct error *error);
