/* The selection as the HTML page reads it: one JSON object, described in page/types.d.ts. */
#pragma once

#include <stdio.h>

#include "report/load/label_rows.h"

/* SELECTION is of one rule. It stops early once OUT has an error. */
void html_data_write(const struct selection *selection, const struct label_rows *labels, FILE *out);
