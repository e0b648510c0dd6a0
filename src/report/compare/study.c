#include "report/compare/study.h"

#include <math.h>
#include <sys/param.h>

#include "model/histogram.h"
#include "os/clock.h"

/* Shared out among all the tests, by Bonferroni's rule. */
#define FALSE_ALARMS 0.01
/* A cause that grew only at another's expense made nothing slower. */
#define CORROBORATION 0.05
/* A busy neighbour or a slow disk lasts a while. A new step in the program has no such spells. */
#define SPELL_NS (100 * NS_PER_MS)

/* The labels in which each cause is also tested apart. */
#define DETAILED_LABELS 32
/* In buckets: a kept window stands for others that are up to an eighth longer, */
#define REACH_UP (PG_SUB_BUCKETS / 8)
/* and in a mean, though in no test, for those up to a quarter shorter. */
#define REACH_DOWN (PG_SUB_BUCKETS / 2)

/* What each kept window of one bucket stands for. */
struct stand_in {
	uint64_t start; /* the bucket's number */
	double weight;
	double shorter; /* windows that are not in WEIGHT */
	double shorter_by_ns;
};

/* The windows of one label, or of all, on one side. */
struct cohort {
	struct tail durations;
	double windows;
	double total_ns;
	double mix; /* what each weighs among all labels; 0 if they are not compared */
	VEC(struct stand_in) stand_ins;

	struct tail explained;	 /* by duration */
	struct tail unexplained; /* by how much of them is */
	struct tail *causes;	 /* or NULL */
};

struct study {
	struct study_plan plan;
	struct cohort *cohorts[PERIOD_COUNT]; /* by label, and then one for all */
	double cause_ns[PERIOD_COUNT][MAX_STUDIED_CAUSES];
};

static struct cohort *cohort_of(const struct study *study, enum study_period period, uint32_t label)
{
	return &study->cohorts[period][MIN(label, study->plan.labels)];
}

struct study *study_new(const struct study_plan *plan)
{
	struct study *study = xcalloc(1, sizeof(*study));

	study->plan = *plan;
	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		study->cohorts[period] = xcalloc(plan->labels + 1, sizeof(struct cohort));
		for (uint32_t label = 0; label <= plan->labels; label++) {
			struct cohort *cohort = cohort_of(study, period, label);

			cohort->durations.episode_gap_ns = SPELL_NS;
			if (label < plan->labels &&
			    (label == REST_LABEL || label > DETAILED_LABELS))
				continue;
			cohort->causes = xcalloc(plan->causes, sizeof(struct tail));
			for (uint32_t cause = 0; cause < plan->causes; cause++)
				cohort->causes[cause].episode_gap_ns =
					plan->new_causes >> cause & 1 ? 0 : SPELL_NS;
		}
	}
	return study;
}

void study_see(struct study *study, enum study_period period, uint32_t label, uint32_t bucket,
	       double count)
{
	tail_add(&cohort_of(study, period, label)->durations, bucket, count, 1);
}

void study_keep(struct study *study, const struct kept_window *window)
{
	const uint32_t bucket = pg_bucket_of(window->duration_ns);

	tail_place(&cohort_of(study, window->period, window->label)->durations, bucket,
		   window->start, window->duration_ns);
}

/* A capture that is being written may have a window's row before its count. */
static void count_windows(struct cohort *cohort)
{
	tail_settle(&cohort->durations);
	vec_for_each(bin, &cohort->durations.bins) {
		bin->sums.count = bin->sums.squares = fmax(bin->sums.count, bin->sums.placed);
		cohort->windows += bin->sums.count;
		cohort->total_ns += bin->sums.count * (double)histogram_middle(bin->start);
	}
}

double study_windows(const struct study *study, enum study_period period, uint32_t label)
{
	return cohort_of(study, period, label)->windows;
}

static bool is_compared(const struct study *study, uint32_t label)
{
	return study_windows(study, PERIOD_BEFORE, label) >= LEAST_WINDOWS &&
	       study_windows(study, PERIOD_AFTER, label) >= LEAST_WINDOWS;
}

/* More of a slow label makes no window slower, so the earlier side gets the later's mix. */
static void match_mixes(struct study *study)
{
	struct cohort *all_before = cohort_of(study, PERIOD_BEFORE, EVERY_LABEL);
	struct cohort *all_after = cohort_of(study, PERIOD_AFTER, EVERY_LABEL);

	for (uint32_t label = 0; label < study->plan.labels; label++) {
		if (!is_compared(study, label))
			continue;
		all_before->windows += study_windows(study, PERIOD_BEFORE, label);
		all_after->windows += study_windows(study, PERIOD_AFTER, label);
	}
	for (uint32_t label = 0; label < study->plan.labels; label++) {
		struct cohort *before = cohort_of(study, PERIOD_BEFORE, label);
		struct cohort *after = cohort_of(study, PERIOD_AFTER, label);

		if (!is_compared(study, label))
			continue;
		after->mix = 1;
		before->mix =
			after->windows / all_after->windows * all_before->windows / before->windows;
	}
}

/* Bins from FIRST up to END that no kept window stands for. ABOVE is the next that has one. */
static void add_unexplained(struct cohort *cohort, struct cohort *all, const struct tail_bin *first,
			    const struct tail_bin *end, struct stand_in *above)
{
	for (const struct tail_bin *bin = first; bin < end; bin++) {
		tail_add(&cohort->unexplained, bin->start, bin->sums.count, 1);
		tail_add(&all->unexplained, bin->start, bin->sums.count, cohort->mix);
		if (!above || above->start - bin->start > REACH_DOWN)
			continue;
		above->shorter += bin->sums.count;
		above->shorter_by_ns += bin->sums.count * (double)(histogram_middle(above->start) -
								   histogram_middle(bin->start));
	}
}

static void find_stand_ins(struct cohort *cohort, struct cohort *all)
{
	const struct tail_bin *bin = cohort->durations.bins.items;
	const struct tail_bin *end = bin + cohort->durations.bins.count;
	const struct tail_bin *unexplained = bin;

	while (bin < end) {
		const struct tail_bin *kept = bin++;
		struct stand_in stand_in = {.start = kept->start, .weight = kept->sums.count};

		if (kept->sums.placed == 0)
			continue;
		add_unexplained(cohort, all, unexplained, kept, &stand_in);
		for (; bin < end && bin->sums.placed == 0 && bin->start - kept->start <= REACH_UP;
		     bin++)
			stand_in.weight += bin->sums.count;
		unexplained = bin;
		stand_in.shorter_by_ns /= fmax(stand_in.shorter, 1);
		stand_in.shorter /= kept->sums.placed;
		stand_in.weight /= kept->sums.placed;
		vec_push(&cohort->stand_ins, stand_in);
	}
	add_unexplained(cohort, all, unexplained, end, NULL);
}

void study_weigh(struct study *study)
{
	for (enum study_period period = 0; period < PERIOD_COUNT; period++)
		for (uint32_t label = 0; label < study->plan.labels; label++)
			count_windows(cohort_of(study, period, label));
	match_mixes(study);
	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		struct cohort *all = cohort_of(study, period, EVERY_LABEL);

		for (uint32_t label = 0; label < study->plan.labels; label++) {
			struct cohort *cohort = cohort_of(study, period, label);

			if (cohort->mix == 0)
				continue;
			find_stand_ins(cohort, all);
			all->total_ns += cohort->total_ns * cohort->mix;
			vec_for_each(bin, &cohort->durations.bins)
				tail_add(&all->durations, bin->start, bin->sums.count, cohort->mix);
		}
	}
}

/* The most that a cause may have taken before, and the least that it did after. */
static uint64_t time_to_test(const struct kept_window *window,
			     const struct time_by_cause *explanation, uint32_t cause)
{
	const uint64_t ns = explanation->time_ns[cause];

	if (window->period == PERIOD_AFTER)
		return ns - MIN(ns, explanation->sampling_error_ns[cause]);
	return ns ? MIN(ns + explanation->unexplained_ns, window->duration_ns) : 0;
}

static void add_explained(const struct study *study, struct cohort *cohort, double weight,
			  const struct kept_window *window, const struct time_by_cause *explanation)
{
	if (!cohort->causes)
		return;
	tail_add(&cohort->explained, pg_bucket_of(window->duration_ns), 1, weight);
	if (explanation->unexplained_ns)
		tail_add(&cohort->unexplained, pg_bucket_of(explanation->unexplained_ns), 1,
			 weight);
	for (uint32_t cause = 0; cause < study->plan.causes; cause++) {
		const uint64_t ns = time_to_test(window, explanation, cause);

		if (!ns)
			continue;
		tail_add(&cohort->causes[cause], pg_bucket_of(ns), 1, weight);
		tail_place(&cohort->causes[cause], pg_bucket_of(ns), window->start,
			   window->duration_ns);
	}
}

void study_explain(struct study *study, const struct kept_window *window,
		   const struct time_by_cause *explanation)
{
	struct cohort *cohort = cohort_of(study, window->period, window->label);
	struct cohort *all = cohort_of(study, window->period, EVERY_LABEL);
	const uint32_t bucket = pg_bucket_of(window->duration_ns);
	const size_t index = count_starting_by(&cohort->stand_ins, bucket);

	if (!index)
		return;

	const struct stand_in *stand_in = &cohort->stand_ins.items[index - 1];

	tail_place(&all->durations, bucket, window->start, window->duration_ns);
	add_explained(study, cohort, stand_in->weight, window, explanation);
	add_explained(study, all, stand_in->weight * cohort->mix, window, explanation);
	for (uint32_t cause = 0; cause < study->plan.causes; cause++) {
		const double ns = (double)explanation->time_ns[cause];

		study->cause_ns[window->period][cause] +=
			cohort->mix * (stand_in->weight * ns +
				       stand_in->shorter * fmax(0, ns - stand_in->shorter_by_ns));
	}
}

static struct tail_side side_in(const struct study *study, enum study_period period, uint32_t label,
				struct tail *tail)
{
	tail_settle(tail);
	return (struct tail_side){.known = tail,
				  .windows = study_windows(study, period, label),
				  .recorded_ns = (double)study->plan.recorded_ns[period]};
}

static struct study_finding test_label(const struct study *study, uint32_t label)
{
	struct study_finding finding = {.label = label};
	struct tail_side sides[PERIOD_COUNT];

	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		struct cohort *cohort = cohort_of(study, period, label);

		sides[period] = side_in(study, period, label, &cohort->durations);
		finding.mean_ns[period] = cohort->total_ns / fmax(cohort->windows, 1);
	}
	finding.verdict = tail_test(&sides[PERIOD_BEFORE], &sides[PERIOD_AFTER]);
	return finding;
}

static struct tail_verdict test_cause(const struct study *study, uint32_t label, uint32_t cause)
{
	struct tail_side sides[PERIOD_COUNT];

	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		struct cohort *cohort = cohort_of(study, period, label);

		sides[period] = side_in(study, period, label, &cohort->causes[cause]);
		sides[period].weights = &cohort->explained;
	}
	sides[PERIOD_BEFORE].unknown = &cohort_of(study, PERIOD_BEFORE, label)->unexplained;
	return tail_test(&sides[PERIOD_BEFORE], &sides[PERIOD_AFTER]);
}

/* The rest is not one kind of window, and only counts towards all. */
static bool is_tested(const struct study *study, uint32_t label)
{
	return label != REST_LABEL && is_compared(study, label);
}

static bool has_enough(const struct tail *tail)
{
	double count = 0;

	vec_for_each(bin, &tail->bins)
		count += bin->sums.count;
	return count >= LEAST_WINDOWS;
}

/* As Tarone does, it leaves out those that have too few windows to pass. */
static double count_tests(const struct study *study)
{
	double count = 0;

	for (uint32_t label = 0; label <= study->plan.labels; label++) {
		const struct tail *causes = cohort_of(study, PERIOD_AFTER, label)->causes;

		if (!is_tested(study, label))
			continue;
		count++;
		for (uint32_t cause = 0; causes && cause < study->plan.causes; cause++)
			count += has_enough(&causes[cause]);
	}
	return fmax(count, 1);
}

/* Adds the causes that made the windows of SLOWER so. Returns whether any did. */
static bool find_causes(const struct study *study, const struct study_finding *slower, double level,
			struct study_finding causes[MAX_STUDIED_CAUSES])
{
	bool any = false;

	if (slower->verdict.p_if_lone > CORROBORATION ||
	    !cohort_of(study, PERIOD_AFTER, slower->label)->causes)
		return false;
	for (uint32_t cause = 0; cause < study->plan.causes; cause++) {
		const struct tail_verdict verdict = test_cause(study, slower->label, cause);

		any |= verdict.p <= level;
		if (verdict.p > level ||
		    (causes[cause].is_cause && causes[cause].verdict.p <= verdict.p))
			continue;
		causes[cause] =
			(struct study_finding){slower->label, true, cause, .verdict = verdict};
		for (enum study_period period = 0; period < PERIOD_COUNT; period++)
			causes[cause].mean_ns[period] = study->cause_ns[period][cause] /
							study_windows(study, period, EVERY_LABEL);
	}
	return any;
}

struct findings study_conclude(struct study *study)
{
	const double level = FALSE_ALARMS / count_tests(study);
	struct study_finding causes[MAX_STUDIED_CAUSES] = {0};
	struct findings findings = {0};
	struct study_finding all = {.verdict.p = 1};

	for (uint32_t index = 0; index <= study->plan.labels; index++) {
		const uint32_t label = index < study->plan.labels ? index : EVERY_LABEL;

		if (!is_tested(study, label))
			continue;

		const struct study_finding finding = test_label(study, label);
		const bool has_cause = find_causes(study, &finding, level, causes);

		if (label == EVERY_LABEL)
			all = finding;
		else if (finding.verdict.p <= level || has_cause)
			vec_push(&findings.list, finding);
	}
	for (uint32_t cause = 0; cause < study->plan.causes; cause++)
		if (causes[cause].mean_ns[PERIOD_AFTER] > causes[cause].mean_ns[PERIOD_BEFORE])
			vec_push(&findings.list, causes[cause]);
	if (!findings.list.count && all.verdict.p <= level)
		vec_push(&findings.list, all);
	return findings;
}

static void free_cohort(const struct study *study, struct cohort *cohort)
{
	tail_free(&cohort->durations);
	tail_free(&cohort->explained);
	tail_free(&cohort->unexplained);
	vec_free(&cohort->stand_ins);
	for (uint32_t cause = 0; cohort->causes && cause < study->plan.causes; cause++)
		tail_free(&cohort->causes[cause]);
	free(cohort->causes);
}

void study_free(struct study *study)
{
	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		for (uint32_t label = 0; label <= study->plan.labels; label++)
			free_cohort(study, cohort_of(study, period, label));
		free(study->cohorts[period]);
	}
	free(study);
}
