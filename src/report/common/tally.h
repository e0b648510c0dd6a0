/* Sums weights by key, to find the heaviest. A zeroed one is empty. */
#pragma once

#include <stdint.h>

#include "base/map.h"
#include "base/vec.h"

struct tally_entry {
	uint64_t key;
	uint64_t weight;
	uint64_t count;
};

struct tally {
	VEC(struct tally_entry) entries; /* in the order that they first came */
	struct map indexes;
	uint64_t total;
};

void tally_add(struct tally *tally, uint64_t key, uint64_t weight);
/* 0 for a key that never came. */
uint64_t tally_weight(const struct tally *tally, uint64_t key);
/* Puts the heaviest first. Nothing may be added or looked up after it. */
void tally_sort(struct tally *tally);
/* The heaviest entry; a zeroed one if there is none. */
struct tally_entry tally_top(const struct tally *tally);
void tally_free(struct tally *tally);

#define auto_tally auto_with(tally_free)
