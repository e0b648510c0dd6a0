/* Labels and their thresholds, as the loader shares them with the BPF programs. */
#pragma once

#include "abi.h"

/* For the labels that come most often. Slot 0 counts the windows whose label was not kept. */
#define PG_LABEL_SLOTS 128
/* In place of a duration: the window was abandoned, and has none. */
#define PG_NO_DURATION PG_NEVER
/* Under --slower-than auto, a window of this many medians is kept before any faster one. */
#define PG_SURE_MEDIANS 10
/* A typical window of this length is itself worth an answer. */
#define PG_ALWAYS_SLOW_NS 5000000

/* Under --slower-than auto, the loader's present choice for one label, or for all without a slot.
 */
struct pg_threshold {
	__u64 slower_than_ns;
	__u64 after_ns;
	__u64 sure_ns; /* a window this slow needs no place; 0 until the median is known */
	__s64 places;  /* windows that may still be kept */
	__s64 picks;   /* typical windows that are still to be sampled and kept */
};

struct pg_label_slot {
	__u64 hash; /* 0: free */
	struct pg_threshold threshold;
	__u32 length;
	char text[PG_LABEL_SIZE + 4];

	/* Since the loader last took them. */
	__u64 sum_ns __attribute__((aligned(64)));
	__u64 max_ns;
	__u64 abandoned;
	__u32 durations[PG_BUCKETS];
	__u32 judged[PG_BUCKETS]; /* the same, less the time spent waiting for a client */
};
