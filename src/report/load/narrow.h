/*
 * Makes a rule's counts and percentiles those of the filter. What a hang is, and whether the rule
 * pairs, is still judged on whole captures, so that no filter changes what a window is.
 */
#pragma once

#include "report/load/loader.h"

/* Of the open capture, after its survey. */
void load_narrowed(struct loader *loader);
/* Gives each rule the figures that were gathered for it. */
void settle_narrowed(struct loader *loader);
