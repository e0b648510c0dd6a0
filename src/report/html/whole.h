/* The sums of all the kept windows, for a page that lists only some. */
#pragma once

#include "report/html/listing.h"
#include "report/html/tables.h"

/* As a JSON object. */
void page_whole_write(struct page_tables *tables, const struct page_listing *listing, FILE *out);
