/* What ran before the windows opened; for one window, also when. */
#pragma once

#include "report/text/screen.h"

/* Prints nothing unless the selection is with_before. */
int print_before(const struct screen *screen, struct error *error);
