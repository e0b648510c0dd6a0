/*
 * One rule's recordings, one after another: the recorder that runs now, its recent captures, and
 * totals that never fall, however often the rule restarts or changes.
 */
#pragma once

#include "os/clock.h"
#include "base/text.h"
#include "daemon/output_folder.h"
#include "recorder/recorder.h"

/* How far back series_captures_since() can look. */
#define SERIES_HISTORY_NS (900 * NS_PER_S)

struct series;

struct series_status {
	bool paused;
	uint64_t open_windows;
	uint64_t mapped_bytes;
	uint64_t slower_than_ns;
	uint64_t starts;
	uint64_t recording_ns;
	struct counters counters;
	struct histogram histogram;
};

/* NAME outlives it. The eventfd WAKE_FD is written when the rule's thread has something to do. */
struct series *series_new(const char *name, struct loop *loop, struct output_folder *output,
			  int wake_fd);
void series_free(struct series *series);

/* For the rule's thread. RULE lasts until series_stop(). -ENOENT: its target is not there yet. */
int series_start(struct series *series, const struct rule *rule, struct error *error);
bool series_is_recording(const struct series *series);
/* Finishes the capture, if there is one. */
void series_stop(struct series *series);

/* For the rule's thread, while it records. */
enum recorder_outcome series_outcome(const struct series *series);
/* Rotates if the capture has lasted PERIOD_NS, or the output folder asks. Returns when that is next
 * due. */
uint64_t series_rotate_when_due(struct series *series, uint64_t period_ns);
/* Hangs if the draining or the writing thread does. */
void series_check_health(struct series *series);

/* For any thread. The first never waits, and wakes the rule's thread if it must rotate. */
void series_check_rotation(struct series *series);
void series_status(struct series *series, struct series_status *status);
/* Commits what has ended, and lists the captures that were open at any time from SINCE on. */
void series_captures_since(struct series *series, uint64_t since, struct string_list *captures);
