/* Reads threads, stacks and names as they are first needed, and merges equal ones. */
#pragma once

#include "report/load/loader.h"

/* Prepared once for each capture; NULL after a failure. */
sqlite3_stmt *load_query(struct loader *loader, enum row_lookup what);
/* The row, until the next of its table; or NULL after a failure. */
sqlite3_stmt *load_row(struct loader *loader, enum row_lookup what, int64_t id);
/* NO_THREAD for id 0. */
struct report_thread load_thread(struct loader *loader, int64_t id);
/* Each gives the index for a row id. NULL in a row reads as id 0, which gives NO_INDEX. */
uint32_t load_stack(struct loader *loader, int64_t id);
uint32_t load_data_mapping(struct loader *loader, int64_t id);
uint32_t load_resource(struct loader *loader, int64_t id);
/* NO_INDEX for NULL. */
uint32_t load_resource_named(struct loader *loader, const char *name);
/* For id 0, a quota of which nothing is known. */
uint32_t load_quota(struct loader *loader, int64_t id);
uint32_t load_empty_stack(struct loader *loader);
/* The stack of that id, or none for 0, with an outermost frame MARK that stands for no code. */
uint32_t load_stack_under(struct loader *loader, int64_t id, const char *mark);
