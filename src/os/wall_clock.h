/*
 * The time of day keeps pace with now_ns(), but for its steps: when it is set, and when the machine
 * resumes from a suspend, during which now_ns() stands still.
 */
#pragma once

#include <stdint.h>

#include "base/vec.h"

/* From TIME on, the time of day counts from REALTIME, which is in nanoseconds since 1970. */
struct clock_step {
	int64_t time;
	uint64_t realtime;
};

struct clock_steps {
	VEC(struct clock_step) all; /* oldest first */
};

/*
 * Looks for a step, and puts one halfway since the last look, by whichever thread. Returns how many
 * this process has seen.
 */
size_t wall_clock_review(void);

/* Adds those since START to an empty STEPS, with times that count from it. */
void wall_clock_steps_since(uint64_t start, struct clock_steps *steps);
void clock_steps_free(struct clock_steps *steps);
