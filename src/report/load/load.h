/* Captures to a selection: surveys each, and then sums the rows that the request chose. */
#pragma once

#include "report/common/selection.h"

/*
 * WITH_ROWS keeps the rows in memory, as --window always does. SELECTION must stay where it is, and
 * be freed even after a failure.
 */
int selection_load(const struct report_request *request, bool with_rows,
		   struct allowance *allowance, struct selection *selection, struct error *error);
void selection_free(struct selection *selection);
