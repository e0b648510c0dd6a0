/* Sums the rows as they are read, so that a report's memory does not grow with their number. */
#pragma once

#include "report/load/loader.h"

/* Of every capture. With KEEPS_ROWS, the selection gets the kept windows' rows as well. */
int load_sums(struct loader *loader, bool keeps_rows, struct error *error);
