/* A probe is set in a file's pages, so it never fires in code that was copied out of them. */
#pragma once

#include "probe/planner.h"

/*
 * Fails, with that reason, if the trigger's probe is in copied code in every process of the target.
 * Unless a mapped file HOLDS_PROBE, one such process is enough.
 */
int refuse_moved_text(struct planner *planner, bool holds_probe);
