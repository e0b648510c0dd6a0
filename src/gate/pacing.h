/* When a CPU's event set should run. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct demand {
	uint64_t from;	       /* when an open window is to be sampled, or PG_NEVER */
	uint64_t wanted_until; /* when the last sampled one ended */
};

/* A zeroed one is off. */
struct pacing {
	bool on;
	uint64_t switched_at;
	uint64_t linger_ns;
};

/* Updates pacing->on. Returns when to decide again, even if no window says so, or PG_NEVER. */
uint64_t pacing_decide(struct pacing *pacing, struct demand demand, uint64_t now);

/*
 * A pacer that was kept from running, as by a thread that outranks it, cannot count on starting the
 * clocks in time, so it leaves them on for a while. Returns until when, given that it ran at NOW
 * and not at DUE.
 */
uint64_t pacing_hold(uint64_t held_until, uint64_t due, uint64_t now);
