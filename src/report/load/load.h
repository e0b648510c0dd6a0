/* Captures to a selection: surveys each, and then sums the rows that the request chose. */
#pragma once

#include "report/common/selection.h"

/* SELECTION must stay where it is, and be freed even after a failure. */
int selection_load(const struct report_request *request, struct allowance *allowance,
		   struct selection *selection, struct error *error);
/* After a failure, the capture that could not be read; NULL if it was of another kind. */
const char *selection_failed_path(const struct selection *selection);
/* For one of many selections: it then has a capture open only while it is scanned. */
void selection_hold_no_file(struct selection *selection);
void selection_free(struct selection *selection);
