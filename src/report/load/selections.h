/* A report's selections: one, or one for each rule, of the captures that can be read. */
#pragma once

#include "report/format.h"

/* For REPORT's request. They must be freed even after a failure. */
int selections_load(struct report *report, struct error *error);
void selections_free(struct report *report);
