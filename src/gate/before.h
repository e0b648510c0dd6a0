/* The kernel's side of --before: a slow clock on each CPU, and what its program has noted. */
#pragma once

#include "gate/budget.h"
#include "gate/percpu_events.h"
#include "model/record.h"

/* Each function takes NULL, which a rule without the option has, and does nothing then. */
struct before_clocks;

/* The period that gives a history of BEFORE_NS enough samples. */
uint64_t before_wanted_period(uint64_t before_ns);
/* The shortest at which CPUS clocks take no more than their part of a budget of SHARE of a CPU. */
uint64_t before_affordable_period(double share, size_t cpus, struct costs costs);

/* RULE and NOTIFIER outlive them. */
int before_open(const struct gate_object *object, const struct rule *rule,
		struct notifier *notifier, struct before_clocks **out, struct error *error);
void before_close(struct before_clocks *clocks);

/* Opens a clock beside the rings of each CPU. They tick from before_start() on. */
int before_map(struct before_clocks *clocks, const struct percpu_events *events,
	       struct error *error);
void before_unmap(struct before_clocks *clocks);
void before_start(struct before_clocks *clocks);

/* Since the start. */
uint64_t before_ticks(const struct before_clocks *clocks);
uint64_t before_cost_ns(const struct before_clocks *clocks);

/* A RECORD_OPEN_EPOCHS, or NULL if the last is recent. It goes after a drain that starts later. */
struct record *before_take_epochs(struct before_clocks *clocks);
/* Adds a record for each stretch without samples since the last call. They go before a drain's. */
void before_take_gaps(struct before_clocks *clocks, struct record_list *out);
