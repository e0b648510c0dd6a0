/* What the parts of plan_resolve() share. */
#pragma once

#include "probe/arch.h"
#include "probe/search.h"
#include "base/text.h"

#define MAX_PLACES 1024

struct planner {
	const struct rule *rule;
	const struct probe_target *target;
	struct plan *plan;
	struct error *error;
	const struct trigger *trigger; /* the one being resolved */

	/* Opened or read when first needed. */
	struct search search;
	int tracefs;
	struct string_list kallsyms;
};

struct planner planner_new(const struct rule *rule, const struct probe_target *target,
			   struct error *error);
void planner_free(struct planner *planner);

size_t planner_trigger_index(const struct planner *planner);
/* Hands PLACE to the plan, with the trigger's condition and label unless VALUES is NULL. */
int planner_add(struct planner *planner, struct place place, const struct values *values);
/* The same for the instruction at ADDRESS of BINARY, which is refused unless it is safe to probe.
 */
int planner_add_at(struct planner *planner, const struct binary *binary, uint64_t address,
		   struct place place, const struct values *values);
void planner_notice(struct planner *planner, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* One for each family of probes. */
int plan_tracepoint(struct planner *planner);
int plan_syscall(struct planner *planner);
int plan_kprobe(struct planner *planner);
int plan_user_probe(struct planner *planner);
/* The two kinds of user probe, in a file that holds it. */
int plan_usdt(struct planner *planner, struct binary *binary);
int plan_function(struct planner *planner, struct binary *binary);
/* Without IS_IN_CALL, each hit fires the trigger, whatever call it belongs to. */
int plan_return_at(struct planner *planner, const struct binary *binary,
		   const struct code_site *site, bool is_in_call, bool is_optional);

/* Whether the trigger is a part of func:, or a uretprobe. */
bool wants_return(const struct planner *planner);
int refuse_go(struct planner *planner, const char *path);
