/* --slower-than auto under simulated traffic. The part of BPF is in end_window(). */
#include <math.h>

#include "base/memory.h"
#include "base/vec.h"
#include "gate/threshold.h"
#include "os/clock.h"
#include "seeded.h"

#define MS 1e6
#define REVIEW_MS 80
#define MAX_STREAMS 4

/* Windows of one slot whose durations spread evenly from LOW_MS to HIGH_MS. */
struct stream {
	unsigned int slot;
	double per_s;
	double low_ms;
	double high_ms;
	double from_s;
	double until_s; /* 0: to the end */
};

/* Of the windows that ended in the time that is looked at. */
struct outcome {
	unsigned int seen;
	unsigned int kept;
	unsigned int kept_unsampled;
	unsigned int sampled;
	double sampled_s;
	double kept_ms; /* in all */
};

struct simulation {
	struct stream streams[MAX_STREAMS];
	double seconds;
	double look_from_s;
	struct threshold_spec spec;

	struct pg_threshold live[MAX_STREAMS];
	struct outcome outcomes[MAX_STREAMS];
	struct threshold_in_force in_force;
};

static const struct threshold_spec usual = {
	.start_ns = NS_PER_MS, .after_ns = NS_PER_MS / 5, .moves_after = true};

static bool take_one(__s64 *count)
{
	return *count > 0 && (*count)--;
}

/* Returns whether it is kept. */
static bool end_window(struct pg_threshold *live, double ns, double fastest_ns,
		       struct outcome *outcome)
{
	const bool picked = take_one(&live->picks);
	const double after_ns = (double)(picked ? usual.after_ns : live->after_ns);
	const bool kept =
		picked ? ns >= (double)usual.start_ns
		       : ns >= (double)live->slower_than_ns &&
				 (take_one(&live->places) ||
				  ns >= ((double)live->sure_ns ?: PG_SURE_MEDIANS * fastest_ns));

	outcome->seen++;
	outcome->kept += kept;
	outcome->kept_ms += kept ? ns / MS : 0;
	outcome->kept_unsampled += kept && ns <= after_ns;
	outcome->sampled += ns > after_ns;
	outcome->sampled_s += fmax(0, ns - after_ns) / NS_PER_S;
	return kept;
}

static double windows_by(const struct stream *stream, double time_s)
{
	const double until_s = stream->until_s > 0 ? fmin(time_s, stream->until_s) : time_s;

	return floor(stream->per_s * fmax(0, until_s - stream->from_s));
}

static void simulate(struct simulation *run)
{
	struct thresholds *thresholds = thresholds_new(run->spec.start_ns ? &run->spec : &usual, 0);
	unsigned short seed[3] = {1, 2, 3};
	struct outcome unseen = {0};
	double fastest_ns = INFINITY;
	uint64_t kept = 0;

	for (unsigned int slot = 0; slot < MAX_STREAMS; slot++)
		thresholds_reset(thresholds, slot, &run->live[slot]);
	for (unsigned int ms = 1; ms <= run->seconds * 1000; ms++) {
		const double now_s = ms / 1000.0;

		for (size_t i = 0; i < MAX_STREAMS; i++) {
			const struct stream *stream = &run->streams[i];
			const int due = (int)(windows_by(stream, now_s) -
					      windows_by(stream, (ms - 1) / 1e3));

			for (int n = 0; n < due; n++) {
				const double ns =
					MS * (stream->low_ms +
					      erand48(seed) * (stream->high_ms - stream->low_ms));

				fastest_ns = fmin(fastest_ns, ns);
				kept += end_window(&run->live[stream->slot], ns, fastest_ns,
						   now_s > run->look_from_s ? &run->outcomes[i]
									    : &unseen);
				thresholds_observe(thresholds, stream->slot,
						   pg_bucket_of((uint64_t)ns), 1);
			}
		}
		if (ms % REVIEW_MS)
			continue;
		thresholds_review(thresholds, kept, ms * NS_PER_MS);
		kept = 0;
		for (unsigned int slot = 0; slot < MAX_STREAMS; slot++)
			thresholds_apply(thresholds, slot, &run->live[slot]);
	}
	run->in_force = thresholds_in_force(thresholds);
	thresholds_free(thresholds);
}

#define FAST(slot_)                                                                                \
	{                                                                                          \
		slot_, 2000, .low_ms = 0.2, .high_ms = 0.4                                         \
	}

static void assert_all_kept(const struct outcome *outcome)
{
	assert_true(outcome->seen > 0);
	assert_int_equal(outcome->kept, outcome->seen);
	assert_int_equal(outcome->kept_unsampled, 0);
}

static void a_quiet_recording_keeps_exactly_the_slow(UNUSED void **state)
{
	struct simulation run = {
		{{1, 100, .low_ms = 0.1, .high_ms = 0.8}, {2, 4, .low_ms = 50, .high_ms = 200}},
		.seconds = 3};

	simulate(&run);
	assert_int_equal(run.outcomes[0].kept, 0);
	assert_all_kept(&run.outcomes[1]);
}

static void the_slowest_are_kept_at_twenty_a_second(UNUSED void **state)
{
	struct simulation run = {
		{FAST(0), {0, 200, .low_ms = 5, .high_ms = 105}}, .seconds = 40, .look_from_s = 10};

	simulate(&run);
	assert_in_range(run.outcomes[1].kept, 17 * 30, 22 * 30);
	assert_in_range(run.outcomes[1].kept_ms / run.outcomes[1].kept, 95, 105);
	assert_in_range(run.in_force.slower_than_ns, 90 * MS, 100 * MS);
	assert_int_equal(run.outcomes[0].sampled, 0);
}

static void the_first_seconds_keep_not_many_more(UNUSED void **state)
{
	struct simulation run = {{FAST(0), {0, 500, .low_ms = 5, .high_ms = 105}}, .seconds = 5};

	simulate(&run);
	assert_in_range(run.outcomes[1].kept, 15 * 5, 35 * 5);
}

static void equal_windows_get_their_places_and_no_more(UNUSED void **state)
{
	struct simulation run = {
		{FAST(0), {0, 200, .low_ms = 30, .high_ms = 30}}, .seconds = 30, .look_from_s = 10};

	simulate(&run);
	assert_in_range(run.outcomes[1].kept, 15 * 20, 22 * 20);
}

static void the_very_slow_come_before_any_labels_lesser_windows(UNUSED void **state)
{
	struct simulation run = {{FAST(1),
				  {1, 300, .low_ms = 1, .high_ms = 2.5},
				  {2, 300, .low_ms = 1, .high_ms = 2.5},
				  {1, 14, .low_ms = 3.6, .high_ms = 40}},
				 .seconds = 20};

	simulate(&run);
	assert_all_kept(&run.outcomes[3]);
	assert_in_range(run.outcomes[1].kept + run.outcomes[2].kept, 20, 12 * 20);
}

static void a_burst_neither_is_cut_nor_blinds(UNUSED void **state)
{
	struct simulation run = {{FAST(0),
				  {0, 50000, 400, 500, .from_s = 10.01, .until_s = 10.05},
				  {0, 5, .low_ms = 10, .high_ms = 20}},
				 .seconds = 20};

	simulate(&run);
	assert_all_kept(&run.outcomes[1]);
	assert_all_kept(&run.outcomes[2]);
}

static void an_always_slow_service_has_a_few_sampled_and_kept(UNUSED void **state)
{
	struct simulation run = {
		{{1, 100, .low_ms = 45, .high_ms = 55}}, .seconds = 25, .look_from_s = 5};

	simulate(&run);
	assert_in_range(run.outcomes[0].kept, 10, 25);
	assert_int_equal(run.outcomes[0].sampled, run.outcomes[0].kept);
	assert_int_equal(run.outcomes[0].kept_unsampled, 0);
	assert_true(run.in_force.after_ns > 100 * MS);
	assert_true(run.in_force.slower_than_ns > run.in_force.after_ns);
}

static void long_polls_crowd_out_nothing(UNUSED void **state)
{
	for (int polls_per_s = 50; polls_per_s <= 5000; polls_per_s *= 100) {
		struct simulation run = {{FAST(1),
					  {1, 5, .low_ms = 10, .high_ms = 20},
					  {2, polls_per_s, 200, 1000, .from_s = 1}},
					 .seconds = 20};

		simulate(&run);
		assert_all_kept(&run.outcomes[1]);
		assert_in_range(run.outcomes[2].kept, 1, 100 + 2 * REVIEW_MS * polls_per_s / 1000);
		assert_int_equal(run.in_force.slower_than_ns, MS);
	}
}

static void long_polls_do_not_keep_sampling_on(UNUSED void **state)
{
	for (int polls_per_s = 1; polls_per_s <= 100; polls_per_s *= 10) {
		struct simulation run = {
			{FAST(1), {2, polls_per_s, .low_ms = 1000, .high_ms = 1005}},
			.seconds = 75,
			.look_from_s = 15};

		simulate(&run);
		assert_in_range(run.outcomes[1].sampled_s, 1, 8);
		assert_int_equal(run.outcomes[1].kept_unsampled, 0);
	}
}

static void it_follows_a_service_that_recovers(UNUSED void **state)
{
	struct simulation run = {{{0, 500, 40, 60, .until_s = 10},
				  {0, 2000, 0.2, 0.4, .from_s = 10},
				  {0, 5, 10, 20, .from_s = 10}},
				 .seconds = 40,
				 .look_from_s = 30};

	simulate(&run);
	assert_all_kept(&run.outcomes[2]);
}

static void it_descends_only_where_it_may(UNUSED void **state)
{
	for (int may = 0; may < 2; may++) {
		struct simulation run = {{{0, 5000, .low_ms = 0.004, .high_ms = 0.006},
					  {0, 5, .low_ms = 0.3, .high_ms = 0.4}},
					 .seconds = 10,
					 .look_from_s = 4,
					 .spec = usual};

		run.spec.may_descend = may;
		simulate(&run);
		assert_int_equal(run.outcomes[0].sampled, 0);
		assert_int_equal(run.outcomes[1].kept, may ? run.outcomes[1].seen : 0);
	}
}

static void only_a_busy_service_is_spared_its_brief_stalls(UNUSED void **state)
{
	for (int is_busy = 0; is_busy < 2; is_busy++) {
		struct simulation run = {{{1, is_busy ? 30000 : 300, .low_ms = 0.1, .high_ms = 0.2},
					  {1, is_busy ? 500 : 5, .low_ms = 0.5, .high_ms = 0.9},
					  {1, 5, .low_ms = is_busy ? 2.1 : 1.1, .high_ms = 3}},
					 .seconds = 5,
					 .look_from_s = 0.2,
					 .spec = usual};

		run.spec.follows = true;
		simulate(&run);
		assert_int_equal(run.outcomes[1].sampled, is_busy ? 0 : run.outcomes[1].seen);
		assert_all_kept(&run.outcomes[2]);
	}
}

static void few_are_followed_that_will_not_be_kept(UNUSED void **state)
{
	struct simulation run = {{FAST(1),
				  {1, 200, .low_ms = 5, .high_ms = 8},
				  {1, 30, .low_ms = 20, .high_ms = 22}},
				 .seconds = 20,
				 .look_from_s = 5,
				 .spec = usual};

	run.spec.follows = true;
	simulate(&run);
	assert_in_range(run.outcomes[1].sampled, 0, 20 * 15);
	assert_in_range(run.outcomes[2].kept, 15 * 15, 22 * 15);
	assert_int_equal(run.outcomes[2].kept_unsampled, 0);
}

static void a_given_after_stays(UNUSED void **state)
{
	struct simulation run = {{{0, 100, .low_ms = 45, .high_ms = 55}},
				 .seconds = 5,
				 .spec = {.start_ns = NS_PER_MS, .after_ns = 12345}};

	simulate(&run);
	assert_int_equal(run.in_force.after_ns, 12345);
	assert_true(run.in_force.slower_than_ns > 100 * MS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_quiet_recording_keeps_exactly_the_slow),
		cmocka_unit_test(the_slowest_are_kept_at_twenty_a_second),
		cmocka_unit_test(the_first_seconds_keep_not_many_more),
		cmocka_unit_test(equal_windows_get_their_places_and_no_more),
		cmocka_unit_test(the_very_slow_come_before_any_labels_lesser_windows),
		cmocka_unit_test(a_burst_neither_is_cut_nor_blinds),
		cmocka_unit_test(an_always_slow_service_has_a_few_sampled_and_kept),
		cmocka_unit_test(long_polls_crowd_out_nothing),
		cmocka_unit_test(long_polls_do_not_keep_sampling_on),
		cmocka_unit_test(it_follows_a_service_that_recovers),
		cmocka_unit_test(it_descends_only_where_it_may),
		cmocka_unit_test(only_a_busy_service_is_spared_its_brief_stalls),
		cmocka_unit_test(few_are_followed_that_will_not_be_kept),
		cmocka_unit_test(a_given_after_stays),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
