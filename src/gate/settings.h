/* What a rule comes to on this machine: its pacer, its rates, and the BPF object's settings. */
#pragma once

#include <stdbool.h>

#include "model/notice.h"
#include "probe/plan.h"
#include "rule/rule.h"
#include "state.h"

struct machine {
	bool has_tickless_cpus;
	bool hides_kernel_symbols;
};

struct machine machine_inspect(void);

struct settings {
	const struct rule *rule;
	enum pacer pacer;
	struct event events[PG_MAX_EVENTS]; /* the rule's, at rates that the kernel allows */
	/* The tracepoint of each raw program, or 0. */
	uint32_t raw_tracepoints[PG_RAW_PROGRAMS];
	struct pg_config config;
};

/* Leaves config.cpu_count, thread_capacity and in_pid_namespace to the caller. */
int settings_derive(const struct rule *rule, const struct plan *plan, struct machine machine,
		    struct notifier *notifier, struct settings *settings, struct error *error);

/* The raw program that serves PLACE, or -1. */
int settings_raw_program(const struct settings *settings, const struct place *place);
/* Revises the automatic pacer, for a user's object that calls perfgate_sample_control(). */
void settings_suit_switches(struct settings *settings, struct notifier *notifier);
