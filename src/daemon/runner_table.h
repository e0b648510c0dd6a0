/* The daemon's rules by name. The main thread changes the table, and any thread reads it. */
#pragma once

#include <pthread.h>

#include "daemon/config.h"
#include "daemon/runner.h"

struct runners {
	VEC(struct runner *) list;
};

struct runner_table {
	struct runner_context context;
	pthread_mutex_t lock;
	struct runners current;
	struct runners leaving; /* removed, and still finishing their captures */
};

struct rule_changes {
	unsigned int added;
	unsigned int changed;
	unsigned int removed;
	unsigned int unchanged;
};

/* Takes the rules out of CONFIG and makes them the table. Waits for none to start or stop. */
struct rule_changes runner_table_apply(struct runner_table *table, struct config *config);
/* Passes on the output folder's wishes to rotate, and forgets the runners that have left. */
void runner_table_tend(struct runner_table *table);
/* Asks all to stop, side by side. runner_table_free() waits for them. */
void runner_table_stop(struct runner_table *table);
void runner_table_free(struct runner_table *table);

/* A reference for the caller to drop, or NULL. */
struct runner *runner_table_find(struct runner_table *table, const char *name);
/* References to them all, for runners_drop(). */
struct runners runner_table_snapshot(struct runner_table *table);
void runners_drop(struct runners *runners);
/* The name of a rule whose current step has taken more than LIMIT_NS, to free; or NULL. */
char *runner_table_find_stuck(struct runner_table *table, uint64_t limit_ns);
