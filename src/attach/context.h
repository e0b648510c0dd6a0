/* All that attach/ is handed of one rule. It owns none of it. */
#pragma once

#include "model/notice.h"
#include "probe/plan.h"
#include "state.h"
#include "target/target.h"

/* A program that serves one tracepoint, and needs no cookie. */
struct raw_program {
	uint32_t tracepoint_id; /* or 0 */
	int fd;
};

struct attach_context {
	const struct rule *rule;
	const struct target *target;
	struct notifier *notifier;
	struct user_object *user; /* or NULL */
	bool probes_user_code;

	int programs[PLACE_KIND_COUNT];
	struct raw_program raw_programs[PG_RAW_PROGRAMS];
	bool uses_trampolines; /* the kprobes' programs are fentry and fexit */
	int clauses_fd;
	struct pg_call_settings *call_settings;
	struct pg_cpu *cpus;
	unsigned int cpu_count;

	bool by_goroutine;
	__u32 *variable_count; /* NULL unless the programs can find variables by these homes */
	int homes_fd;

	bool follows_calls; /* or the maps below do not exist */
	int callers_fd;
	int new_callers_fd;
};
