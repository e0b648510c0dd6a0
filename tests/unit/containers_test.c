/* The map and the histogram, each against a plain array. */
#include "model/histogram.h"
#include "base/map.h"
#include "base/memory.h"
#include "seeded.h"

static void a_map_agrees_with_an_array(void **state)
{
	static char values[16];

	(void)state;
	for (int seed = 0; seed < 40; seed++) {
		char *model[1024] = {0};
		const size_t keys = 2 << seed % 10;
		struct map map = {0};
		size_t count = 0;

		random_seed(seed);
		for (int step = 0; step < 10000; step++) {
			const uint64_t index = random_below(keys), key = index << seed;
			char *value = random_below(3) ? &values[random_below(16)] : NULL;

			assert_ptr_equal(map_get(&map, key), model[index]);
			if (value)
				map_put(&map, key, value);
			else
				assert_ptr_equal(map_remove(&map, key), model[index]);
			count += (value != NULL) - (model[index] != NULL);
			model[index] = value;
			assert_int_equal(map.count, count);
		}
		map_for_each(entry, &map) {
			assert_ptr_equal(entry->value, take(model[entry->key >> seed]));
			count--;
		}
		assert_int_equal(count, 0);
		map_free(&map);
	}
}

static void buckets_leave_no_gap(void **state)
{
	(void)state;
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++) {
		assert_int_equal(pg_bucket_of(histogram_low(bucket)), bucket);
		assert_int_equal(pg_bucket_of(histogram_low(bucket + 1) - 1), bucket);
	}
	assert_int_equal(pg_bucket_of(UINT64_MAX), PG_BUCKETS - 1);
}

static void percentiles_are_within_three_percent(void **state)
{
	static const size_t thousandths[] = {1, 500, 900, 990, 999, 1000};

	(void)state;
	assert_int_equal(histogram_percentile(&(struct histogram){0}, 0.5), 0);
	for (int seed = 0; seed < 200; seed++) {
		struct histogram histogram = {0};
		uint64_t sorted[2000], duration = 0;

		random_seed(seed);

		const size_t count = 1 + random_below(seed % 2 ? ARRAY_SIZE(sorted) : 10);
		const uint64_t widest_step = 1ULL << random_below(35);

		for (size_t i = 0; i < count; i++)
			histogram_add(&histogram,
				      sorted[i] = duration += random_below(widest_step));
		assert_int_equal(histogram_count(&histogram), count);
		assert_int_equal(histogram.max_ns, duration);
		for (size_t i = 0; i < ARRAY_SIZE(thousandths); i++) {
			const uint64_t exact = sorted[(count * thousandths[i] + 999) / 1000 - 1];

			assert_in_range(
				histogram_percentile(&histogram, (double)thousandths[i] / 1000),
				exact - exact * 3 / 100, exact + exact * 3 / 100);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_map_agrees_with_an_array),
		cmocka_unit_test(buckets_leave_no_gap),
		cmocka_unit_test(percentiles_are_within_three_percent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
