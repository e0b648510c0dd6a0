/* A first look at a capture's rows: which are wanted, and which windows never closed. */
#pragma once

#include "report/load/loader.h"

/* Of the open capture. */
void load_survey(struct loader *loader);
/* After every survey: decides what a hang is, and takes idle windows out of the histograms. */
void settle_endings(struct loader *loader);
