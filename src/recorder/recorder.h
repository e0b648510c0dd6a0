/* Runs one rule, from its probes to its capture. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/counters.h"
#include "base/error.h"
#include "model/histogram.h"
#include "recorder/loop.h"
#include "rule/rule.h"

struct recorder;

struct recorder_options {
	const struct rule *rule; /* outlives the recorder */
	struct loop *loop;
	/* With TARGET_COMMAND: a child that has not called exec yet, and what it will run. */
	pid_t command_pid;
	const char *command_path;
	/* For the daemon: smaller rings and tables. */
	bool lean;
	/* Of the captures; -1 leaves them. */
	uid_t owner;
	gid_t group;
	/* Tells the user something, from any thread. The capture gets the same text. */
	void (*notice)(const struct rule *rule, const char *text);
	/* An eventfd that is written when the outcome leaves RECORDER_GOES_ON, or -1. */
	int done_fd;
};

enum recorder_outcome {
	RECORDER_GOES_ON,
	RECORDER_MAX_WINDOWS,
	RECORDER_TARGET_GONE, /* its processes or its cgroup have gone, or need a new start */
};

/* Totals since recorder_start(), across rotations; at most about a second old. */
struct recorder_status {
	enum recorder_outcome outcome;
	enum pacer pacer;
	bool paused;
	uint64_t open_windows;
	uint64_t slower_than_ns; /* the threshold in force */
	uint64_t mapped_bytes;
	uint64_t loop_ticks; /* stands still if the draining thread hangs */
	struct counters counters;
	struct histogram histogram;
	uint64_t trigger_hits[PG_MAX_TRIGGERS];
	uint64_t trigger_matches[PG_MAX_TRIGGERS];
};

/*
 * Does all that can fail for a bad rule: resolves, loads, pins and attaches, with the gate shut.
 * -ENOENT means that the process, cgroup or binary is not there yet. The caller blocks the signals
 * that it handles first, because threads start here.
 */
int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct error *error);
/* Creates the capture, which must not exist, and arms the triggers. */
int recorder_start(struct recorder *recorder, const char *capture, struct error *error);
/* Goes on in a new capture and finishes the old. No window is lost; a failure changes nothing. */
int recorder_rotate(struct recorder *recorder, const char *capture, struct error *error);
/* Returns once every window that has ended is committed, and the outcome is up to date. */
void recorder_flush(struct recorder *recorder);
/* Ends the open windows and finishes the capture. The status is final afterwards. */
int recorder_stop(struct recorder *recorder, struct error *error);
/* Stops first if need be. NULL is allowed. */
void recorder_free(struct recorder *recorder);

/* Safe from any thread, as is recorder_flush(). It never waits for a step of the recorder. */
void recorder_status(struct recorder *recorder, struct recorder_status *status);
