/* Counts how threads move between stacks from one sample to the next: see struct report_turn. */
#pragma once

#include "report/common/tally.h"
#include "report/load/loader.h"

#define FOLLOWED_THREADS 256

/* A zeroed one is empty. */
struct turn_counter {
	struct tally turns;
	struct last_sample {
		uint64_t sequence;
		uint32_t path;
	} last[FOLLOWED_THREADS];
};

/* SAMPLES of one thread in STACK, after the last of the same SEQUENCE, which is any hash. */
void turns_add(struct turn_counter *counter, struct loader *loader, uint64_t sequence,
	       uint32_t stack, uint64_t samples);
/* Gives the selection's paths their turns, and empties COUNTER. */
void turns_settle(struct turn_counter *counter, struct selection *selection);
