/* The listed windows and their rows, read and written a capture at a time. */
#pragma once

#include "report/common/causes.h"
#include "report/html/listing.h"
#include "report/html/tables.h"

/* As the elements of a JSON array. Baseline windows are among them. */
int page_windows_write(struct page_tables *tables, const struct causes *causes,
		       const struct page_listing *listing, FILE *out, struct error *error);
