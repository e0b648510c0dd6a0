/* The slowest windows, and the kept ones by label. */
#pragma once

#include "report/text/screen.h"

void print_windows(const struct screen *screen);
int print_labels(const struct screen *screen, struct error *error);
/* For the window of --window. */
void print_window_heading(const struct screen *screen);
