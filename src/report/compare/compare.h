/* --compare: loads the other side of a report, and finds what changed in each of its rules. */
#pragma once

#include "report/format.h"

/* Sets the loaded REPORT's base and comparisons, which must be freed even after a failure. */
int compare_load(struct report *report, struct error *error);
void compare_free(struct report *report);

/* What a profile of the base is multiplied by, to be of as many windows as the report's. */
double base_scale(const struct report *report);
