/* What a rule comes to on this machine: its pacer, its rates, and the BPF object's settings. */
#pragma once

#include <stdbool.h>

#include "model/notice.h"
#include "probe/plan.h"
#include "rule/rule.h"
#include "state.h"

/* All that matters beside the rule and its plan. */
struct surroundings {
	unsigned int cpu_count; /* possible ones */
	uint32_t thread_capacity;
	bool in_pid_namespace;
	bool has_tickless_cpus;
	bool is_real_time; /* PREEMPT_RT */
	bool hides_kernel_symbols;
	bool user_flips_switches; /* the user's object calls perfgate_sample_control() */
};

struct gate_settings {
	enum pacer pacer;
	struct event events[PG_MAX_EVENTS]; /* the rule's, at rates that the kernel allows */
	/* The tracepoint of each raw program, or 0. */
	uint32_t raw_tracepoints[PG_RAW_PROGRAMS];
	bool by_goroutine;
	bool ticks_everywhere;	  /* every CPU gets as many interrupts as any other */
	bool may_use_trampolines; /* fentry and fexit, in place of a kernel span's kprobes */
	struct pg_config config;
};

int settings_derive(const struct rule *rule, const struct plan *plan,
		    const struct surroundings *surroundings, struct notifier *notifier,
		    struct gate_settings *settings, struct error *error);

/* The raw program that serves PLACE, or -1. */
int settings_raw_program(const struct gate_settings *settings, const struct place *place);
