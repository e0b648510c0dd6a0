/* A selection as the HTML page reads it: one JSON object, described in page/types.d.ts. */
#pragma once

#include "report/format.h"

/* Of REPORT's selection at INDEX, which is of one rule. The caller checks OUT for errors. */
int html_data_write(const struct report *report, size_t index, FILE *out, struct error *error);
