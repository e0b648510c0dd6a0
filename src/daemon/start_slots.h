/* Starting a rule takes much memory, so only a few do it at once. One that hangs loses its slot. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#define START_SLOTS 4

struct start_slots {
	uint64_t patience_ns;
	pthread_mutex_t lock;
	pthread_cond_t freed;
	uint64_t held_until[START_SLOTS];
};

struct start_slot {
	uint64_t *place;
	uint64_t held_until;
};

/* A slot may go to another once it has been held for PATIENCE_NS. */
void start_slots_init(struct start_slots *slots, uint64_t patience_ns);
struct start_slot start_slots_take(struct start_slots *slots);
void start_slots_give_back(struct start_slots *slots, struct start_slot slot);
