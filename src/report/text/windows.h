/* The slowest windows, and the kept ones by label. */
#pragma once

#include "report/text/screen.h"

/* Escaped, and on one line: a query's layout would take the room of its words. */
char *label_in_words(const char *raw);
/* What is unusual about WINDOW, and its counts; or "". */
char *remarks_on(const struct selection *selection, const struct report_window *window);

void print_windows(const struct screen *screen);
int print_labels(const struct screen *screen, struct error *error);
/* For the window of --window. */
void print_window_heading(const struct screen *screen);
