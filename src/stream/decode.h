/* From what perf and the BPF programs wrote to records that own their memory. */
#pragma once

#include "model/record.h"
#include "perf/parse.h"

/*
 * Each returns NULL for a malformed payload. What is both a window's and a followed thread's makes
 * two records, the second at `next`.
 */
struct record *decode_sample(const struct perf_sample *sample, uint32_t cpu);

struct lost_moment {
	struct record *record; /* a RECORD_LOSS, if it was a window's */
	bool is_wait;
	uint64_t gap_from;    /* 0 unless it was a followed thread's */
	uint64_t before_from; /* 0 unless it was of --before */
};

/* For a sample that there is no room for. */
struct lost_moment decode_loss(const struct perf_sample *sample);
/* A tracking record, whose token is the id of the rule that announced it. */
struct record *decode_arrival(const struct perf_sample *sample);

struct record *decode_tracking(const struct tracking *tracking);
