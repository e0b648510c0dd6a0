#include "model/histogram.h"

#include <math.h>
#include <sys/param.h>

uint64_t histogram_low(unsigned int bucket)
{
	if (bucket < PG_SUB_BUCKETS)
		return bucket;
	return (uint64_t)(PG_SUB_BUCKETS + bucket % PG_SUB_BUCKETS)
	       << (bucket / PG_SUB_BUCKETS - 1);
}

uint64_t histogram_middle(unsigned int bucket)
{
	return (histogram_low(bucket) + histogram_low(bucket + 1)) / 2;
}

void histogram_add(struct histogram *histogram, uint64_t duration_ns)
{
	histogram->buckets[pg_bucket_of(duration_ns)]++;
	histogram->sum_ns += duration_ns;
	histogram->max_ns = MAX(histogram->max_ns, duration_ns);
}

void histogram_merge(struct histogram *sum, const struct histogram *histogram)
{
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++)
		sum->buckets[bucket] += histogram->buckets[bucket];
	sum->sum_ns += histogram->sum_ns;
	sum->max_ns = MAX(sum->max_ns, histogram->max_ns);
}

uint64_t histogram_count(const struct histogram *histogram)
{
	uint64_t count = 0;

	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++)
		count += histogram->buckets[bucket];
	return count;
}

uint64_t histogram_percentile(const struct histogram *histogram, double fraction)
{
	const double rank = fmax(1, ceil(fraction * (double)histogram_count(histogram) - 1e-9));
	uint64_t below = 0;

	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++) {
		below += histogram->buckets[bucket];
		if ((double)below >= rank)
			return MIN(histogram_middle(bucket), histogram->max_ns);
	}
	return 0;
}
