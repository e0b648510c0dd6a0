#include "report/compare/intake.h"

#include <string.h>

#include "model/label_tally.h"
#include "report/load/rows.h"
#include "report/load/seen.h"

struct intake_scan {
	struct seen_visitor seen;
	struct row_visitor rows;
	const struct intake *intake;
	enum study_period period;
	const struct selection *selection;

	/* Of the window being read. */
	struct time_by_cause explanation;
	struct pg_times left;
	uint64_t sampled[MAX_STUDIED_CAUSES]; /* the clock's periods, by cause */
	uint64_t sampled_total;
	uint64_t samples;
};

static struct intake_scan *scan_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct intake_scan, rows);
}

static uint32_t label_named(const struct intake *intake, const char *group)
{
	uint64_t label;

	return group && numbers_get(&intake->labels, hash_text(0, group), &label) ? label
										  : REST_LABEL;
}

static void add_seen(struct seen_visitor *visitor, const struct seen_slice *slice,
		     const struct label_windows *windows)
{
	const struct intake_scan *scan = container_of(visitor, struct intake_scan, seen);

	if (windows->bucket != NO_BUCKET)
		study_see(scan->intake->study, scan->period,
			  label_named(scan->intake, slice->label), windows->bucket,
			  (double)windows->count);
}

static struct kept_window describe(const struct intake_scan *scan,
				   const struct report_window *window)
{
	auto_free char *group = window->raw_label && scan->intake->labels.count
					? label_group(window->raw_label)
					: NULL;

	return (struct kept_window){scan->period, label_named(scan->intake, group),
				    (int64_t)opened_at(scan->selection, window),
				    window->duration_ns};
}

static bool is_of_rule(const struct intake_scan *scan, const struct report_window *window)
{
	return !window->baseline && scan->selection->captures.items[window->capture].rule ==
					    scan->intake->rules[scan->period];
}

static bool has_causes(struct row_visitor *visitor, const struct report_window *window)
{
	return is_of_rule(scan_of(visitor), window) && !window->exclusion &&
	       window->scope == PG_SCOPE_THREAD;
}

static void count_window(struct row_visitor *visitor, const struct report_window *window)
{
	const struct intake_scan *scan = scan_of(visitor);

	if (!is_of_rule(scan, window))
		return;

	const struct kept_window kept = describe(scan, window);

	if (window->exclusion == EXCLUDED_STILL_OPEN)
		study_see(scan->intake->study, scan->period, kept.label,
			  pg_bucket_of(window->duration_ns), -1);
	else if (has_causes(visitor, window))
		study_keep(scan->intake->study, &kept);
}

int intake_count(const struct intake *intake, struct error *error)
{
	int status = 0;

	for (enum study_period period = 0; !status && period < PERIOD_COUNT; period++) {
		struct intake_scan scan = {
			.seen = {.add = add_seen, .by_label = intake->labels.count},
			.rows.window = count_window,
			.intake = intake,
			.period = period,
			.selection = intake->selections[period],
		};

		status = selection_scan_seen(scan.selection, intake->rules[period], &scan.seen,
					     error)
				 ?: selection_scan(scan.selection, &scan.rows, error);
	}
	study_weigh(intake->study);
	return status;
}

static void add_to_causes(struct intake_scan *scan, const struct share *share,
			  uint64_t sums[MAX_STUDIED_CAUSES])
{
	struct counterparts *counterparts = scan->intake->counterparts;

	for (uint64_t mask = scan->period == PERIOD_BEFORE
				     ? counterparts_before(counterparts, share)
				     : counterparts_after(counterparts, share);
	     mask; mask &= mask - 1)
		sums[__builtin_ctzll(mask)] += share->weight;
}

/* Without a critical path, a wait for a peer or a client is among the `other` ones. */
static bool says_nothing(const struct report_window *window, const struct share *share)
{
	return share->reason == REASON_UNSAMPLED ||
	       (share->reason == REASON_OTHER && (!window->has_parts || share->stack == NO_INDEX));
}

static void add_shares(struct intake_scan *scan, const struct report_window *window,
		       const struct division shares)
{
	vec_for_each(share, &shares) {
		if (share->state == STATE_RUNNING && scan->sampled_total)
			continue;
		add_to_causes(scan, share, scan->explanation.time_ns);
		if (says_nothing(window, share))
			scan->explanation.unexplained_ns += share->weight;
	}
}

static void begin_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct intake_scan *scan = scan_of(visitor);

	scan->explanation = (struct time_by_cause){0};
	scan->left = window->times;
	memset(scan->sampled, 0, sizeof(scan->sampled));
	scan->sampled_total = scan->samples = 0;
}

static void add_part(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part)
{
	struct intake_scan *scan = scan_of(visitor);

	add_shares(scan, window, divide_part(scan->selection, window, part, &scan->left));
}

static void add_wait(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait)
{
	struct intake_scan *scan = scan_of(visitor);

	if (!window->has_parts)
		add_shares(scan, window, divide_wait(scan->selection, window, wait, &scan->left));
}

static void add_sample(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct intake_scan *scan = scan_of(visitor);
	const struct share share = share_of_sample(scan->selection, window, sample);

	if (share.measure != MEASURE_CLOCK)
		return;
	add_to_causes(scan, &share, scan->sampled);
	scan->sampled_total += share.weight;
	scan->samples++;
}

static void end_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct intake_scan *scan = scan_of(visitor);
	const uint64_t running = window->times.running;

	if (!has_causes(visitor, window))
		return;
	add_shares(scan, window, divide_rest(scan->selection, window, scan->left, VIEW_PATH));
	for (uint32_t cause = 0; scan->sampled_total && cause < MAX_STUDIED_CAUSES; cause++) {
		if (!scan->sampled[cause])
			continue;
		scan->explanation.time_ns[cause] +=
			(unsigned __int128)scan->sampled[cause] * running / scan->sampled_total;
		scan->explanation.sampling_error_ns[cause] = running / scan->samples;
	}

	const struct kept_window kept = describe(scan, window);

	study_explain(scan->intake->study, &kept, &scan->explanation);
}

int intake_explain(const struct intake *intake, struct error *error)
{
	int status = 0;

	for (enum study_period period = 0; !status && period < PERIOD_COUNT; period++) {
		struct intake_scan scan = {
			.rows = {begin_window, add_part, add_wait, end_window, add_sample,
				 .samples_by_window = true, .wants = has_causes},
			.intake = intake,
			.period = period,
			.selection = intake->selections[period],
		};

		status = selection_scan(scan.selection, &scan.rows, error);
	}
	return status;
}
