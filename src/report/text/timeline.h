/* The window of --window from start to end. Times here are ages: they count from its start. */
#pragma once

#include "report/text/screen.h"

void print_timeline(const struct screen *screen);
