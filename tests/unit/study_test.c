/* The statistics of --compare, over many simulated pairs of recordings. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "model/histogram.h"
#include "os/clock.h"
#include "report/compare/study.h"

#define LABELS 8
#define MS ((double)NS_PER_MS)

enum {
	PARSING,
	WORK,
	RARE_WAIT,
	STALL,
	PLANTED,
	CAUSES
};

/* One side of a pair. */
struct service {
	double seconds;
	double per_second;
	double threshold_ns;
	double after_ns;
	double kept_ratio;    /* of those over the threshold, as under --limit */
	double speed;	      /* a factor on all work */
	double skew;	      /* above 1, the later and slower labels get more of the traffic */
	double planted_ratio; /* of the windows of label 1 */
	double planted_ns;
};

static double uniform(uint64_t *dice)
{
	*dice = *dice * 6364136223846793005ULL + 1442695040888963407ULL;
	return ((double)(*dice >> 11) + 0.5) / (double)(1ULL << 53);
}

static double between(uint64_t *dice, double low, double high)
{
	return low * pow(high / low, uniform(dice));
}

/* With an infinite variance. */
static double pareto(uint64_t *dice, double least)
{
	return least * pow(uniform(dice), -1 / 1.2);
}

struct simulated {
	struct kept_window window;
	struct time_by_cause explanation;
};

struct simulation {
	struct study *study;
	VEC(struct simulated) kept;
};

static void add_window(struct simulation *simulation, const struct service *service,
		       struct kept_window window, const double times[CAUSES], uint64_t *dice)
{
	struct simulated kept = {.window = window};
	double unsampled = service->after_ns;

	for (int cause = CAUSES; cause-- > 0;) {
		const double missed = fmin(unsampled, times[cause]);

		unsampled -= missed;
		kept.explanation.unexplained_ns += (uint64_t)missed;
		kept.explanation.time_ns[cause] = (uint64_t)(times[cause] - missed);
		kept.window.duration_ns += (uint64_t)times[cause];
	}
	study_see(simulation->study, window.period, window.label,
		  pg_bucket_of(kept.window.duration_ns), 1);
	if ((double)kept.window.duration_ns < service->threshold_ns ||
	    uniform(dice) > service->kept_ratio)
		return;
	study_keep(simulation->study, &kept.window);
	vec_push(&simulation->kept, kept);
}

/* About once in two seconds it stalls, which holds up all the windows that open meanwhile. */
static void record(struct simulation *simulation, enum study_period period,
		   const struct service *service, uint64_t *dice)
{
	const double interval = NS_PER_S / service->per_second;
	double stalled_until = 0;

	for (uint64_t number = 0; number < (uint64_t)(service->seconds * service->per_second);
	     number++) {
		const double now = (double)number * interval;
		const uint32_t label =
			1 + (uint32_t)(LABELS * pow(uniform(dice), 1 / service->skew));
		double times[CAUSES] = {0};

		if (now > stalled_until && uniform(dice) < interval / (2.0 * NS_PER_S))
			stalled_until = now + fmin(pareto(dice, 10 * MS), 2000 * MS);
		times[PARSING] = service->speed * 0.1 * MS * (1 + uniform(dice));
		times[WORK] = service->speed * 0.05 * MS * label * label * (1 + uniform(dice));
		times[RARE_WAIT] = uniform(dice) < 0.03 ? pareto(dice, MS) : 0;
		times[STALL] = fmax(0, stalled_until - now);
		if (label == 1 && uniform(dice) < service->planted_ratio)
			times[PLANTED] = service->planted_ns;
		add_window(simulation, service,
			   (struct kept_window){period, label, .start = (int64_t)now}, times, dice);
	}
}

static struct findings compare(const struct service *before, const struct service *after,
			       uint64_t *dice)
{
	const struct study_plan plan = {
		.labels = LABELS + 1,
		.causes = CAUSES,
		.new_causes = 1 << PLANTED | 1 << RARE_WAIT,
		.recorded_ns = {(uint64_t)(before->seconds * NS_PER_S),
				(uint64_t)(after->seconds * NS_PER_S)},
	};
	struct simulation simulation = {.study = study_new(&plan)};

	record(&simulation, PERIOD_BEFORE, before, dice);
	record(&simulation, PERIOD_AFTER, after, dice);
	study_weigh(simulation.study);
	vec_for_each(kept, &simulation.kept)
		study_explain(simulation.study, &kept->window, &kept->explanation);

	const struct findings findings = study_conclude(simulation.study);

	study_free(simulation.study);
	vec_free(&simulation.kept);
	return findings;
}

/* The same program, but another length, load, mix, machine and way of keeping windows. */
static struct service any_service(uint64_t *dice)
{
	const double threshold_ns = between(dice, 0.5 * MS, 20 * MS);

	return (struct service){
		.seconds = between(dice, 2, 20),
		.per_second = between(dice, 20, 500),
		.threshold_ns = threshold_ns,
		.after_ns = threshold_ns * between(dice, 0.05, 0.5),
		.kept_ratio = uniform(dice) < 0.5 ? 1 : between(dice, 0.05, 1),
		.speed = between(dice, 0.95, 1.05),
		.skew = between(dice, 0.5, 2),
	};
}

static void test_equal_sides_seldom_differ(void **state)
{
	const int pairs = 1000;
	uint64_t dice = 1;
	int alarms = 0;

	(void)state;
	for (int pair = 0; pair < pairs; pair++) {
		const struct service before = any_service(&dice);
		const struct service after = any_service(&dice);
		struct findings findings = compare(&before, &after, &dice);

		alarms += findings.list.count > 0;
		vec_free(&findings.list);
	}
	print_message("%d false alarms in %d pairs\n", alarms, pairs);
	assert_in_range(alarms, 0, pairs / 100 - 1);
}

struct outcomes {
	int label;
	int cause;
	int wrong;
};

static struct outcomes plant(double ratio, double ns, int pairs)
{
	struct outcomes outcomes = {0};
	uint64_t dice = 2;

	for (int pair = 0; pair < pairs; pair++) {
		struct service before = any_service(&dice);
		struct service after = any_service(&dice);

		before.seconds = after.seconds = 10;
		before.per_second = after.per_second = 400;
		before.skew = after.skew = after.kept_ratio = 1;
		after.planted_ratio = ratio;
		after.planted_ns = ns;

		struct findings findings = compare(&before, &after, &dice);

		vec_for_each(finding, &findings.list) {
			const bool is_right =
				finding->is_cause ? finding->cause == PLANTED : finding->label == 1;

			outcomes.label += is_right && !finding->is_cause;
			outcomes.cause += is_right && finding->is_cause;
			outcomes.wrong += !is_right && finding->label != EVERY_LABEL;
		}
		vec_free(&findings.list);
	}
	print_message("in %d pairs: the label %d times, the cause %d, and %d wrong\n", pairs,
		      outcomes.label, outcomes.cause, outcomes.wrong);
	return outcomes;
}

/* Its windows are now kept, with the parsing and the work that they always had. */
static void test_a_slower_label_is_found_with_its_cause_alone(void **state)
{
	const struct outcomes outcomes = plant(1, 30 * MS, 100);

	(void)state;
	assert_in_range(outcomes.label, 98, 100);
	assert_in_range(outcomes.cause, 90, 100);
	assert_in_range(outcomes.wrong, 0, 1);
}

static void test_a_longer_tail_is_found(void **state)
{
	const struct outcomes outcomes = plant(0.1, 100 * MS, 100);

	(void)state;
	assert_in_range(outcomes.label, 85, 100);
	assert_in_range(outcomes.cause, 85, 100);
	assert_in_range(outcomes.wrong, 0, 1);
}

static void test_windows_that_were_not_kept_have_no_cause(void **state)
{
	const struct service before = {
		10, 400, .threshold_ns = 20 * MS, .kept_ratio = 1, .speed = 1, .skew = 1};
	struct service after = before;
	uint64_t dice = 3;

	(void)state;
	after.planted_ratio = 1;
	after.planted_ns = 2 * MS;

	struct findings findings = compare(&before, &after, &dice);

	assert_int_equal(findings.list.count, 1);
	assert_false(findings.list.items[0].is_cause);
	assert_int_equal(findings.list.items[0].label, 1);
	vec_free(&findings.list);
}

/* The lady who tasted tea: 4 of 4 against 0 of 4 is 1 in 70, and 3 against 1 is 17 in 70. */
static void test_chances_are_fishers(void **state)
{
	(void)state;
	for (int wrong = 0; wrong < 2; wrong++) {
		struct tail tails[PERIOD_COUNT] = {0};

		tail_add(&tails[PERIOD_BEFORE], pg_bucket_of(NS_PER_MS), wrong, 1);
		tail_add(&tails[PERIOD_AFTER], pg_bucket_of(NS_PER_MS), 4 - wrong, 1);

		const struct tail_verdict verdict =
			tail_test(&(struct tail_side){&tails[PERIOD_BEFORE], .windows = 4,
						      .recorded_ns = NS_PER_S},
				  &(struct tail_side){&tails[PERIOD_AFTER], .windows = 4,
						      .recorded_ns = NS_PER_S});

		assert_true(fabs(verdict.p * 70 - (wrong ? 17 : 1)) < 1e-6);
		tail_free(&tails[PERIOD_BEFORE]);
		tail_free(&tails[PERIOD_AFTER]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_chances_are_fishers),
		cmocka_unit_test(test_equal_sides_seldom_differ),
		cmocka_unit_test(test_a_slower_label_is_found_with_its_cause_alone),
		cmocka_unit_test(test_a_longer_tail_is_found),
		cmocka_unit_test(test_windows_that_were_not_kept_have_no_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
