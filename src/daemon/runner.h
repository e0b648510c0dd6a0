/*
 * Keeps one rule running, on a thread of its own: starts it, waits for its target, retries it and
 * rotates its captures. So a rule that is slow to start or stop holds up no other.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "daemon/path_watch.h"
#include "daemon/series.h"
#include "daemon/start_slots.h"

struct runner;

enum runner_state {
	RUNNER_STARTING,
	RUNNER_RUNNING,
	RUNNER_PAUSED,
	RUNNER_WAITING, /* for its cgroup or binary */
	RUNNER_FAILED,	/* and will be tried again */
	RUNNER_ENDED,	/* its pids have gone, or it reached max-windows */
	RUNNER_STATE_COUNT
};

/* What all runners share. */
struct runner_context {
	struct loop *loop;
	struct output_folder *output;
	struct path_watcher *paths;
	struct start_slots slots;
	_Atomic uint64_t rotate_ns;
	uint64_t health_check_ns; /* how often a running rule proves that its records still flow */
	int changed_fd; /* an eventfd, written when a runner changes state or has stopped */
};

struct runner_status {
	enum runner_state state;
	uint64_t failures;
	struct series_status series;
};

/* These four are for the main thread, and none waits. The first two take RULE. */
int runner_start(struct runner_context *context, struct rule *rule, struct runner **runner,
		 struct error *error);
/* Restarts only if RULE differs, and says whether it does. A rule that is down is tried at once. */
bool runner_update(struct runner *runner, struct rule *rule);
void runner_stop(struct runner *runner);
bool runner_has_stopped(const struct runner *runner);

/* runner_start() gives one reference. Dropping the last waits for a stop that was asked for. */
struct runner *runner_hold(struct runner *runner);
void runner_drop(struct runner *runner);

const char *runner_name(const struct runner *runner);
struct series *runner_series(const struct runner *runner);
const char *runner_state_name(enum runner_state state);
enum runner_state runner_state(const struct runner *runner);
void runner_status(struct runner *runner, struct runner_status *status);
/* How long its current step has taken; 0 while it rests. */
uint64_t runner_busy_ns(const struct runner *runner);
