/* A set of stretches of time. A zeroed one is empty, and vec_free() frees it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct interval {
	uint64_t start;
	uint64_t end;
};

/* Sorted, and none touches another. */
struct intervals {
	struct interval *items;
	size_t count;
	size_t capacity;
};

void intervals_add(struct intervals *intervals, struct interval new);
/* The first interval that ends after TIME, or NULL. */
const struct interval *interval_after(const struct intervals *intervals, uint64_t time);
/* How much of the time from FROM to UNTIL they cover. */
uint64_t intervals_cover(const struct intervals *intervals, uint64_t from, uint64_t until);
/* The first stretch of WITHIN that they leave out. It is empty if they cover all. */
struct interval intervals_first_gap(const struct intervals *intervals, struct interval within);
