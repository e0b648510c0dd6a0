/* Labels in bounded memory: the true ones among a flood of random ones. */
#include <stdio.h>

#include "model/label_tally.h"
#include "seeded.h"

#define FLOOD 60000

static const struct label_windows one = {.bucket = 100, .count = 1, .sum_ns = 5, .max_ns = 5};

static void add_random(struct label_tally *tally, int number)
{
	char label[32];

	snprintf(label, sizeof(label), "GET /%d", number);
	label_tally_add(tally, label, &one);
}

/* Also checks that every one of ADDED windows is counted once. */
static void list(struct label_tally *tally, uint64_t added)
{
	struct label_rest rest;
	size_t listed = 0;

	label_tally_list(tally, &rest);
	vec_for_each(count, &tally->counts) {
		listed += (*count)->listed;
		added -= (*count)->listed ? (*count)->seen : 0;
	}
	assert_int_equal(histogram_count(&rest.histogram), added);
	assert_in_range(listed, 1, MAX_LISTED_LABELS);
	assert_in_range(tally->counts.count, listed, 8192);
}

static uint64_t listed_seen(const struct label_tally *tally, const char *label)
{
	const struct label_count *count = label_tally_find(tally, label);

	return count && count->listed ? count->seen : 0;
}

static void true_labels_outlast_a_flood(UNUSED void **state)
{
	auto_with(label_tally_free) struct label_tally tally = {0};

	label_tally_add(&tally, "before", &one);
	for (int i = 0; i < FLOOD; i++) {
		add_random(&tally, i);
		if (i >= FLOOD / 2 && i % 1000 == 0)
			label_tally_add(&tally, "amid", &one);
		if (i % 10000 == 9999)
			label_tally_add(&tally, "rare", &one);
		if (i == FLOOD / 2) {
			label_tally_add(&tally, "slow", &one);
			label_tally_keep(&tally, "slow", 1, 1000);
		}
	}
	list(&tally, 1 + FLOOD + FLOOD / 2000 + FLOOD / 10000 + 1);
	assert_int_equal(listed_seen(&tally, "before"), 1);
	assert_int_equal(listed_seen(&tally, "amid"), FLOOD / 2000);
	assert_int_equal(listed_seen(&tally, "slow"), 1);
	assert_in_range(listed_seen(&tally, "rare"), FLOOD / 10000 - 2, FLOOD / 10000);
}

static void a_late_label_displaces_those_that_came_less_often(UNUSED void **state)
{
	auto_with(label_tally_free) struct label_tally tally = {0};

	for (int i = 0; i < FLOOD; i++) {
		add_random(&tally, i / 3);
		if (i >= FLOOD / 2 && i % 3000 == 0)
			label_tally_add(&tally, "late", &one);
	}
	list(&tally, FLOOD + FLOOD / 6000);
	assert_int_equal(listed_seen(&tally, "late"), FLOOD / 6000);
}

static void statements_are_counted_by_shape(UNUSED void **state)
{
	auto_with(label_tally_free) struct label_tally tally = {0};
	auto_with(label_batch_free) struct label_batch batch = {0};

	label_batch_add(&batch, "SELECT a FROM t WHERE id = 7", &one);
	label_batch_add(&batch, "SELECT a FROM t WHERE id = 'x'", &one);
	label_batch_add(&batch, "DELETE /items/7", &one);
	label_tally_add_batch(&tally, &batch);
	list(&tally, 3);
	assert_int_equal(listed_seen(&tally, "SELECT a FROM t WHERE id = ?"), 2);
	assert_int_equal(listed_seen(&tally, "DELETE /items/7"), 1);
}

static void a_batch_that_is_never_taken_stops_growing(UNUSED void **state)
{
	auto_with(label_batch_free) struct label_batch waiting = {0};
	char label[PG_LABEL_SIZE];

	for (int round = 0; round < 100; round++) {
		struct label_batch batch = {0};

		for (int i = 0; i < 1000; i++) {
			snprintf(label, sizeof(label), "%250d", i);
			label_batch_add(&batch, label, &one);
		}
		label_batch_move(&waiting, &batch);
	}
	assert_in_range(waiting.runs.count, 1000, 40000);
	assert_int_equal(waiting.runs.count + histogram_count(&waiting.rest.histogram), 100000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(true_labels_outlast_a_flood),
		cmocka_unit_test(a_late_label_displaces_those_that_came_less_often),
		cmocka_unit_test(statements_are_counted_by_shape),
		cmocka_unit_test(a_batch_that_is_never_taken_stops_growing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
