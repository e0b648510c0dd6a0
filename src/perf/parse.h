/* The records of a channel, checked and taken apart. Results point into the record. */
#pragma once

#include <stdbool.h>

#include "model/stack.h"
#include "model/tracking.h"
#include "perf/channel.h"

struct perf_sample {
	uint64_t time;
	const uint8_t *payload; /* aligned to 4 bytes only */
	size_t payload_size;
	const uint64_t *kernel;
	size_t kernel_count;
	const uint64_t *user;
	size_t user_count;
	const uint64_t *registers; /* in perf's order, or NULL */
	const uint8_t *memory;
	size_t memory_size;
};

/* When the ring's oldest record happened; 0 if it does not say. There must be one. */
uint64_t ring_time(const struct ring *ring, enum channel_kind kind);

/* Each returns false for a malformed record, or one of a type that it does not take. */
bool parse_sample(const struct perf_event_header *record, enum channel_kind kind,
		  struct perf_sample *sample);
bool parse_tracking(const struct perf_event_header *record, struct tracking *tracking);
