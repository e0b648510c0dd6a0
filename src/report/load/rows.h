/* Reads the windows that a request chose, and what they hold, a row at a time. */
#pragma once

#include "report/load/visitor.h"

/*
 * Baseline windows too. Each scan gives the same rows, even of a capture that has grown; but none
 * of a user's capture that has been deleted.
 */
int selection_scan(const struct selection *selection, struct row_visitor *visitor,
		   struct error *error);
