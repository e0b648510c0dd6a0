/* Captures in, a format out. Calls share no state, so threads may report at once. */
#pragma once

#include "report/format.h"

/* The formats in --help order, the default first; NULL past the last. */
const struct report_format *report_format_at(size_t index);
/* Each gives NULL when no format matches. */
const struct report_format *report_format_named(const char *name);
const struct report_format *report_format_of_path(const char *path);

/* REQUEST and REPORT must stay where they are, and REPORT be freed even after a failure. */
int report_load(const struct report_request *request, struct report *report, struct error *error);
/* Writes the format and flushes OUT. */
int report_render(const struct report *report, FILE *out, struct error *error);
void report_free(struct report *report);
/* All three. */
int report_write(const struct report_request *request, FILE *out, struct error *error);
