/* Reads what a capture says of its whole recording. */
#pragma once

#include "report/load/loader.h"

/* Of the open capture: settings, events, triggers, notices, counters and the histogram. */
void load_summary(struct loader *loader);
