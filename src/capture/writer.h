/* Writes one rule's recording to a capture. One thread at a time uses a writer. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "capture/clock.h"
#include "capture/schema.h"
#include "capture/uid.h"
#include "model/counters.h"
#include "model/label_batch.h"
#include "model/path.h"
#include "model/traffic.h"

struct capture_writer;

struct capture_trigger {
	const char *text;
	bool opens;
	uint64_t hits;	  /* within the target */
	uint64_t matches; /* hits that met the condition */
};

/* Totals since the capture began. */
struct capture_totals {
	uint64_t time;
	uint64_t quiet_until; /* no window ended between the last commit and this; or 0 */
	struct counters counters;
	struct histogram histogram; /* its maximum is since the last commit */
	/* In force at this moment. They are read only under --slower-than auto. */
	uint64_t slower_than_ns;
	uint64_t after_ns;
	const struct capture_trigger *triggers;
	size_t trigger_count;
	struct traffic traffic;
};

/* PATH must not exist. The file has mode 0600 and belongs to OWNER and GROUP; -1 leaves those. */
int capture_create(const char *path, const struct capture_settings *settings, uid_t owner,
		   gid_t group, struct capture_writer **writer, struct error *error);

/*
 * Adding never fails: an error waits for the next commit. Returns the window's id, from 1 up.
 * Samples and waits follow their window, perhaps in a later commit.
 */
int64_t capture_add_window(struct capture_writer *writer, const struct window *window);
/* What reports will call the window of this id. */
struct window_uid capture_window_uid(const struct capture_writer *writer, int64_t id);
/* STEPS are all since the capture began. The next commit stores them. */
void capture_set_clock_steps(struct capture_writer *writer, const struct clock_steps *steps);
/* Rewrites a window that was added while it was still open. */
void capture_update_window(struct capture_writer *writer, int64_t id, const struct window *window);
/* With a wide scope a sample is stored once, under the oldest window that admits it. */
void capture_add_sample(struct capture_writer *writer, int64_t window, const struct sample *sample);
void capture_add_wait(struct capture_writer *writer, int64_t window, const struct wait *wait);
/* A window has all of its parts, in time order and in the window's own commit, or none. */
void capture_add_part(struct capture_writer *writer, int64_t window, const struct path_part *part);
/* With --before: SAMPLED_NS of the time before WINDOW has samples, unless some were LOST. */
void capture_add_before(struct capture_writer *writer, int64_t window, uint64_t sampled_ns,
			bool lost);
/* One of those samples, in the same commit. A repeat is stored once. */
void capture_add_before_sample(struct capture_writer *writer, const struct sample *sample);
/* Of all windows, kept or not. A failed commit loses none of it. */
void capture_add_labels(struct capture_writer *writer, const struct label_batch *batch);
/* Something that a reader of the report should know. Repeats are stored once. */
void capture_add_notice(struct capture_writer *writer, const char *text);

/*
 * Adds the writer's own counts to COUNTERS: windows kept and samples that were committed; windows,
 * samples and waits that a failed commit lost; write errors. TOTALS below leave these out.
 */
void capture_count(const struct capture_writer *writer, struct counters *counters);

/* After a failure the earlier commits are intact, and the writer can go on. */
int capture_commit(struct capture_writer *writer, const struct capture_totals *totals,
		   struct error *error);
/* Marks the capture complete, as of the last commit, leaves a single file, and frees WRITER. */
int capture_finish(struct capture_writer *writer, struct error *error);
