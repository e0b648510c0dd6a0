/*
 * The C library's start-up code keeps no frame pointers, so a chain of them stops short of _start
 * or clone. Those last frames never vary: this learns them from stacks that rules unwound to the
 * end, and gives them to chains that stop at the same instruction in the same program.
 */
#pragma once

#include "base/map.h"
#include "symbol/unwind/unwind.h"

/* A zeroed one is empty. */
struct startups {
	struct map callers; /* by the site that a chain stops at, and the outermost frame's file */
};

/* Learns from TRACE or completes it, by how it ended. What it adds lasts until the next call. */
void startups_apply(struct startups *startups, struct unwound_stack *trace);
void startups_free(struct startups *startups);
