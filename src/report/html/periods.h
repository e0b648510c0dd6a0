/* The durations of all windows by capture and time, so that the page's percentiles can follow. */
#pragma once

#include <stdio.h>

#include "report/common/selection.h"

/* As the elements of a JSON array. */
int page_periods_write(const struct selection *selection, FILE *out, struct error *error);
