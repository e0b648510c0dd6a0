/* The language runtimes that a target runs, or a command will, and where each marks its pauses. */
#pragma once

#include "probe/plan.h"
#include "rule/trigger.h"
#include "symbol/runtime/runtime.h"

struct target_runtime {
	struct runtime_build *build;
	char *path;
	/* If they were sought: the two triggers of a pause, or none if its file has no place. */
	struct trigger_list pause;
	enum rule_shape shape;
};

struct target_runtimes {
	VEC(struct target_runtime) all; /* those of the processes that the user named come first */
};

struct runtime_query {
	bool seeks_pauses;     /* which reads symbol tables */
	const char *condition; /* for the trigger that opens: " if ...", or "" */
};

/* Fails only if there was no file to look at. */
int target_runtimes_find(const struct probe_target *target, struct runtime_query query,
			 struct target_runtimes *found, struct error *error);
void target_runtimes_free(struct target_runtimes *runtimes);
/* Why it has no triggers, and the remedy; to be freed. */
char *target_runtime_lack(const struct target_runtime *runtime);
