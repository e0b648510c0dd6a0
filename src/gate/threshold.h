/*
 * --slower-than auto: from the durations of recent windows, the thresholds that keep the slowest of
 * each label. A label is known here by its slot; slot 0 stands for all windows without one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "label_slots.h"

struct thresholds;

struct threshold_spec {
	uint64_t start_ns; /* the threshold until the median is known */
	uint64_t after_ns; /* likewise */
	bool moves_after;
	bool may_descend; /* below start_ns, where windows are many and short */
	bool follows;	  /* any window past --after has all of the target's threads followed */
};

struct thresholds *thresholds_new(const struct threshold_spec *spec, uint64_t now);
/* NULL is allowed. */
void thresholds_free(struct thresholds *thresholds);

/* COUNT windows have ended, whose durations lie in BUCKET. */
void thresholds_observe(struct thresholds *thresholds, unsigned int slot, unsigned int bucket,
			uint32_t count);
/* SLOT goes to a new label. Fills in LIVE, which BPF does not read yet. */
void thresholds_reset(struct thresholds *thresholds, unsigned int slot, struct pg_threshold *live);
/* Decides anew. KEPT counts the windows kept since the last review. */
void thresholds_review(struct thresholds *thresholds, uint64_t kept, uint64_t now);
/* Once after each review: brings LIVE, from which BPF takes places meanwhile, up to date. */
void thresholds_apply(struct thresholds *thresholds, unsigned int slot, struct pg_threshold *live);

struct threshold_in_force {
	uint64_t slower_than_ns;
	uint64_t after_ns;
};

/* That of the label with the most windows, leaving aside those that wait by design. */
struct threshold_in_force thresholds_in_force(const struct thresholds *thresholds);
