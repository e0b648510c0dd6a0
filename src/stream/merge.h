/* Picks, among sources that are each in time order, the one whose next record is oldest. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vec.h"

struct merge_entry {
	uint64_t time;
	size_t source;
};

/* A binary heap. A zeroed one is empty. */
struct merge {
	VEC(struct merge_entry) heap;
};

void merge_add(struct merge *merge, size_t source, uint64_t time);

/* NULL when no source is left. */
static inline const struct merge_entry *merge_oldest(const struct merge *merge)
{
	return merge->heap.count ? merge->heap.items : NULL;
}

/* The oldest source has moved on to a record at TIME, or has run dry. */
void merge_advance(struct merge *merge, uint64_t time);
void merge_remove(struct merge *merge);
void merge_free(struct merge *merge);
