/* The labels of the windows that ended in a while, kept or not, on their way to the capture. */
#pragma once

#include <stdbool.h>

#include "base/vec.h"
#include "model/histogram.h"

/* In place of a bucket, for abandoned windows. */
#define NO_BUCKET PG_BUCKETS

/* Windows of one label and one bucket. The sum and the maximum may include others of the label. */
struct label_windows {
	uint32_t bucket;
	uint64_t count;
	uint64_t sum_ns;
	uint64_t max_ns;
};

struct label_run {
	char *label; /* any bytes; NULL: that of the run before */
	struct label_windows windows;
};

/* Windows whose labels are not told apart. */
struct label_rest {
	struct histogram histogram;
	uint64_t abandoned;
};

/* A zeroed one is empty. Its size is bounded: past that, windows go into `rest`. */
struct label_batch {
	VEC(struct label_run) runs;
	size_t bytes;
	const char *last_label;
	struct label_rest rest;
};

/* LABEL may be NULL, for the rest. */
void label_batch_add(struct label_batch *batch, const char *label,
		     const struct label_windows *windows);
static inline bool label_batch_is_empty(const struct label_batch *batch)
{
	return !batch->runs.count && !batch->rest.histogram.sum_ns && !batch->rest.abandoned;
}

/* Leaves FROM empty. */
void label_batch_move(struct label_batch *to, struct label_batch *from);
void label_batch_free(struct label_batch *batch);

void label_rest_add(struct label_rest *rest, const struct label_windows *windows);
void label_rest_merge(struct label_rest *sum, const struct label_rest *rest);
