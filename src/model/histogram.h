/* The durations of all windows, in buckets about 3% wide. */
#pragma once

#include <stdint.h>

#include "abi.h"

struct histogram {
	uint64_t buckets[PG_BUCKETS];
	uint64_t sum_ns;
	uint64_t max_ns;
};

/* Bucket N holds durations from histogram_low(N) up to, not including, histogram_low(N + 1). */
uint64_t histogram_low(unsigned int bucket);
uint64_t histogram_middle(unsigned int bucket);
void histogram_add(struct histogram *histogram, uint64_t duration_ns);
void histogram_merge(struct histogram *sum, const struct histogram *histogram);
uint64_t histogram_count(const struct histogram *histogram);
/* The duration that FRACTION (0 to 1) of the windows do not exceed; 0 when there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, double fraction);
