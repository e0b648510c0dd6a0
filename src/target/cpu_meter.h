/* How many CPUs a target keeps busy, measured on request by a thread of its own. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct cpu_meter;
struct target;

/* TARGET outlives it. NULL if the thread cannot be started. */
struct cpu_meter *cpu_meter_start(const struct target *target);
/* NULL is allowed. */
void cpu_meter_stop(struct cpu_meter *meter);

struct cpu_reading {
	double cpus;	  /* the average since the reading before; 0 until there have been two */
	uint64_t time;	  /* when it began; 0 until there has been one */
	uint64_t cost_ns; /* the CPU time that it took */
};

/* Neither waits for a reading. The first is taken unasked. */
void cpu_meter_ask(struct cpu_meter *meter);
struct cpu_reading cpu_meter_latest(struct cpu_meter *meter);
