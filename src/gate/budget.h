/* --budget: what ticks and probes have cost, and what to shed for it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "gate/costs.h"
#include "target/cpu_meter.h"
#include "rule/rule.h"
#include "state.h"

/* Estimated CPU time since the start. */
struct spending {
	uint64_t probes_ns;
	uint64_t sampling_ns;
	/* The parts of those that are ticks of a clock on every CPU, idle ones too. */
	uint64_t spread_probes_ns;
	uint64_t spread_sampling_ns;
	size_t online_cpus;
};

enum hit_kind {
	HIT_IN_KERNEL,
	HIT_IN_USER_CODE,
	HIT_OF_REQUEST,
};

struct spending spending_of(const struct pg_counts *counts, struct costs costs, enum hit_kind hit);

/*
 * Credit is time in which the allowance went unspent, so it keeps its meaning when the allowance
 * changes. It grows up to the burst, and spending draws on it.
 */
struct budget {
	double share; /* of a CPU; 0: no budget */
	double cpus;  /* that the share is of; at least 1 */
	bool is_per_cpu;
	double burst_ns;
	uint64_t time;
	struct spending spent;
	double credit_ns;
	double probe_credit_ns; /* as if nothing were sampled */
	enum pg_budget level;
	bool keeps_probes; /* only sampling is ever shed */
	bool thins;	   /* it samples less often before it sheds a window */
	uint32_t stride;   /* one tick in so many is taken */
	bool detach;

	/* For a share of each busy CPU. Spending is judged by a reading that is no older. */
	struct cpu_meter *meter; /* or NULL */
	uint64_t asked_at;	 /* 0: no reading is awaited */
	struct spending spent_when_asked;
	char description[80]; /* "the budget of 2% of a CPU" */
};

/* A fixed share of one CPU. */
struct budget budget_new(double percent, uint64_t now);
/* Sets `stride`, `level` and `detach`, by `cpus` as it stands. */
void budget_update(struct budget *budget, struct spending spent, uint64_t now);

/* The rule's budget, which may follow how busy TARGET is. */
struct budget budget_start(const struct rule *rule, const struct target *target, uint64_t now);
/* Call it at every tick. It updates the budget when it can, and never waits. */
void budget_review(struct budget *budget, struct spending spent, uint64_t now);
void budget_stop(struct budget *budget);
