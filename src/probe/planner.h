/* A plan in the making, to which each family of probes adds its places. */
#pragma once

#include "base/text.h"
#include "probe/search.h"
#include "probe/values.h"

#define MAX_PLACES 1024

struct planner {
	const struct rule *rule;
	const struct probe_target *target;
	struct plan *plan;
	struct error *error;
	const struct trigger *trigger; /* the one being resolved */

	/* Opened or read when first needed. */
	struct file_search search;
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
int planner_add_at(struct planner *planner, struct binary *binary, uint64_t address,
		   struct place place, const struct values *values);
/* Gives the plan the condition and label of `request`. */
int planner_add_request(struct planner *planner, const struct values *values);
void planner_notice(struct planner *planner, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
