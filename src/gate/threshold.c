#include "gate/threshold.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/atomic.h"
#include "base/memory.h"
#include "model/histogram.h"
#include "os/clock.h"

#define PLACES_PER_S 20.0
/* The time in which a window's weight falls to 1/e. */
#define HORIZON_S 5.0
/* At the start, the places of this long are there at once. */
#define ADVANCE_S 2.0
/* In windows; and the part of the places that is withheld by then. */
#define MOST_OVERDRAFT 60.0
#define MOST_REPAID 0.75

#define WINDOWS_FOR_MEDIAN 16
#define WINDOWS_FOR_OWN_MEDIAN 3
/* However quiet a label is, its median rests on this many. */
#define WINDOWS_REMEMBERED 32
#define WINDOWS_TO_DESCEND 1000

/* In medians. The threshold is past --after, so that a kept window has been sampled. */
#define AFTER_MEDIANS 2.0
#define THRESHOLD_MEDIANS 2.5
#define AFTER_DIVISOR 5

/*
 * A busy service stalls briefly all the time, and each stall that reaches --after has it followed.
 * Its alarm must also be moved once in each --after. So that grows with the rate of windows.
 */
#define BUSY_PER_S 5000.0
#define BUSY_AFTER_NS NS_PER_MS
/* It also grows until only so many windows reach it, but leaves this part of a kept one sampled. */
#define LATE_PER_S (2 * PLACES_PER_S)
#define SAMPLED_DIVISOR 2

/* A label this slow, and this many times slower than the rest, says nothing of what is typical. */
#define ALOOF_NS (50 * NS_PER_MS)
#define ALOOF_FACTOR 20
/* A label waits by design once it has kept sampling on for this long, over half of the time. */
#define MOST_BUSY_S 5.0
/* If they are this long and too many to keep, this many windows at once count towards that. */
#define LONG_WAIT_NS (100 * NS_PER_MS)
#define MOST_AT_ONCE 4
/* A pick is sampled from its start, so a label has at most one in this many of its medians. */
#define PICK_MEDIANS 10
#define PICK_INTERVAL_NS NS_PER_S
#define RARE_PICK_INTERVAL_NS (10 * NS_PER_S)

struct weights {
	float of[PG_BUCKETS];
	double total;
};

struct label_traffic {
	uint32_t fresh[PG_BUCKETS]; /* since the last review */
	uint64_t fresh_count;
	struct weights all;
	struct weights slowest; /* of each review, so that one burst cannot fill the horizon */
	uint64_t median_ns;	/* 0: unknown */
	uint64_t ended_at;	/* the last review that found a window of it */
	uint64_t picked_at;
	double busy_s;
	bool waits_by_design;

	/* The last review's. */
	uint64_t least_ns;   /* that the threshold may be */
	uint64_t typical_ns; /* the median that it is judged by */
	double allotted;     /* of the horizon's places */
	bool lacks_places;
	struct pg_threshold choice;
	double places_per_s;
	double places_due;
};

struct thresholds {
	struct threshold_spec spec;
	struct label_traffic *labels[PG_LABEL_SLOTS];
	uint64_t reviewed_at;
	uint64_t kept_at;
	double span_s;	    /* the time that the weights stand for */
	double credit;	    /* places that were not used; below 0, that were overdrawn */
	uint64_t median_ns; /* 0: unknown */
	uint64_t least_ns;
	uint64_t busy_after_ns; /* the least, for the rate of windows */
	uint64_t rare_after_ns; /* which few enough windows reach */
};

#define for_each_label(label, thresholds)                                                          \
	for (unsigned int slot_ = 0; slot_ < PG_LABEL_SLOTS; slot_++)                              \
		for (struct label_traffic * (label) = (thresholds)->labels[slot_]; (label);        \
		     (label) = NULL)

static double seconds(uint64_t ns)
{
	return (double)ns / NS_PER_S;
}

static uint64_t times(double factor, uint64_t ns)
{
	return (uint64_t)(factor * (double)ns);
}

/* The top of the bucket that FRACTION of the weight does not pass. */
static uint64_t quantile(const struct weights *weights, double fraction)
{
	double below = 0;
	unsigned int last = 0;

	for (unsigned int bucket = 0; bucket < PG_BUCKETS && below < fraction * weights->total;
	     bucket++) {
		below += weights->of[bucket];
		last = weights->of[bucket] > 0 ? bucket : last;
	}
	return histogram_low(last + 1);
}

static double weight_from(const struct weights *weights, uint64_t ns)
{
	double sum = 0;

	for (unsigned int bucket = pg_bucket_of(ns); bucket < PG_BUCKETS; bucket++)
		sum += weights->of[bucket];
	return sum;
}

static void fade(struct weights *weights, double factor)
{
	if (weights->total == 0 || factor >= 1)
		return;
	weights->total = 0;
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++) {
		const float faded = weights->of[bucket] * (float)factor;

		weights->of[bucket] = faded < 1e-3F ? 0 : faded;
		weights->total += weights->of[bucket];
	}
}

static void add_weight(struct weights *weights, unsigned int bucket, double weight)
{
	weights->of[bucket] += (float)weight;
	weights->total += weight;
}

static uint64_t after_for(const struct thresholds *thresholds, uint64_t slower_than_ns,
			  uint64_t least_ns)
{
	if (!thresholds->spec.moves_after)
		return thresholds->spec.after_ns;

	const uint64_t sparing_ns = MIN(MAX(thresholds->busy_after_ns, thresholds->rare_after_ns),
					slower_than_ns / SAMPLED_DIVISOR);

	return MAX(MAX(least_ns, sparing_ns), slower_than_ns / AFTER_DIVISOR);
}

/* What a label has while its windows find room. */
static struct pg_threshold lowest_choice(const struct thresholds *thresholds)
{
	return (struct pg_threshold){
		.slower_than_ns = thresholds->least_ns,
		.after_ns = after_for(thresholds, thresholds->least_ns,
				      times(AFTER_MEDIANS, thresholds->median_ns)),
		.sure_ns = PG_SURE_MEDIANS * thresholds->median_ns,
	};
}

void thresholds_reset(struct thresholds *thresholds, unsigned int slot, struct pg_threshold *live)
{
	free(thresholds->labels[slot]);
	thresholds->labels[slot] = xcalloc(1, sizeof(struct label_traffic));
	thresholds->labels[slot]->ended_at = thresholds->reviewed_at;
	thresholds->labels[slot]->choice = *live = lowest_choice(thresholds);
	live->places = (int64_t)PLACES_PER_S;
}

struct thresholds *thresholds_new(const struct threshold_spec *spec, uint64_t now)
{
	struct thresholds *thresholds = xmalloc(sizeof(*thresholds));

	*thresholds = (struct thresholds){.spec = *spec,
					  .reviewed_at = now,
					  .kept_at = now,
					  .credit = ADVANCE_S * PLACES_PER_S,
					  .least_ns = spec->start_ns};
	return thresholds;
}

void thresholds_free(struct thresholds *thresholds)
{
	if (!thresholds)
		return;
	for_each_label(label, thresholds)
		free(label);
	free(thresholds);
}

void thresholds_observe(struct thresholds *thresholds, unsigned int slot, unsigned int bucket,
			uint32_t count)
{
	thresholds->labels[slot]->fresh[bucket] += count;
	thresholds->labels[slot]->fresh_count += count;
}

/* Returns the time for which the fresh windows were older than AFTER_NS. */
static double take_fresh(struct label_traffic *label, double fading, double most_slow,
			 uint64_t after_ns)
{
	double late_s = 0;

	fade(&label->slowest, fading);
	fade(&label->all, fmax(fading, WINDOWS_REMEMBERED / fmax(label->all.total, 1)));
	if (!label->fresh_count)
		return 0;
	for (unsigned int bucket = PG_BUCKETS; bucket-- > 0;) {
		const double count = label->fresh[bucket];

		if (count == 0)
			continue;
		add_weight(&label->all, bucket, count);
		add_weight(&label->slowest, bucket, fmin(count, most_slow));
		most_slow -= fmin(count, most_slow);
		late_s += count * seconds(MAX(histogram_low(bucket), after_ns) - after_ns);
	}
	memset(label->fresh, 0, sizeof(label->fresh));
	label->fresh_count = 0;
	if (label->all.total >= WINDOWS_FOR_OWN_MEDIAN)
		label->median_ns = quantile(&label->all, 0.5);
	return late_s;
}

/* A window tells of the time that it kept sampling on only when it ends. */
static void note_busy_time(struct label_traffic *label, double late_s, double elapsed_s,
			   uint64_t now)
{
	const double at_once =
		label->median_ns >= LONG_WAIT_NS && (label->lacks_places || label->waits_by_design)
			? MOST_AT_ONCE
			: 1;
	const double most_s = fmax(at_once * seconds(now - label->ended_at),
				   label->busy_s > 0 ? 0 : seconds(label->median_ns));

	label->busy_s = fmax(0, label->busy_s - elapsed_s / 2);
	if (late_s == 0)
		return;
	label->busy_s = fmin(label->busy_s + fmin(late_s, most_s),
			     2 * MOST_BUSY_S + seconds(label->median_ns));
	label->ended_at = now;
}

static bool may_be_aloof(const struct thresholds *thresholds, const struct label_traffic *label)
{
	return label != thresholds->labels[0] && label->median_ns >= ALOOF_NS;
}

/* Returns the weight of all windows. */
static double find_median(struct thresholds *thresholds)
{
	struct weights all = {0};
	struct weights rest = {0};

	for_each_label(label, thresholds) {
		for (unsigned int bucket = 0; label->all.total > 0 && bucket < PG_BUCKETS;
		     bucket++) {
			if (label->all.of[bucket] == 0)
				continue;
			add_weight(&all, bucket, label->all.of[bucket]);
			if (!may_be_aloof(thresholds, label))
				add_weight(&rest, bucket, label->all.of[bucket]);
		}
	}
	if (all.total < WINDOWS_FOR_MEDIAN)
		return all.total;
	thresholds->median_ns = quantile(&all, 0.5);
	if (rest.total >= WINDOWS_FOR_OWN_MEDIAN &&
	    ALOOF_FACTOR * quantile(&rest, 0.5) <= thresholds->median_ns)
		thresholds->median_ns = quantile(&rest, 0.5);
	return all.total;
}

static void spare_following(struct thresholds *thresholds, double windows)
{
	const double most_late = LATE_PER_S * thresholds->span_s;
	struct weights slowest = {0};

	if (!thresholds->spec.follows || !thresholds->spec.moves_after)
		return;
	for_each_label(label, thresholds) {
		if (label->waits_by_design || label->slowest.total == 0)
			continue;
		for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++)
			add_weight(&slowest, bucket, label->slowest.of[bucket]);
	}

	/* A label's last windows never fade, so only the weight beyond them shows a rate. */
	for_each_label(label, thresholds)
		windows -= fmin(label->all.total, WINDOWS_REMEMBERED);
	thresholds->busy_after_ns =
		windows > 0
			? times(fmin(windows / thresholds->span_s / BUSY_PER_S, 1), BUSY_AFTER_NS)
			: 0;
	thresholds->rare_after_ns =
		slowest.total > most_late ? quantile(&slowest, 1 - most_late / slowest.total) : 0;
}

static uint64_t least_threshold(const struct thresholds *thresholds, double windows)
{
	const bool descends = thresholds->spec.may_descend && windows >= WINDOWS_TO_DESCEND &&
			      thresholds->span_s >= ADVANCE_S;
	const uint64_t start_ns =
		MAX(thresholds->spec.start_ns, SAMPLED_DIVISOR * thresholds->busy_after_ns);

	return MAX(times(THRESHOLD_MEDIANS, thresholds->median_ns),
		   descends ? MIN(start_ns, PG_SURE_MEDIANS * thresholds->median_ns) : start_ns);
}

/* A label whose typical window would be sampled all the time is judged by its own durations. */
static void choose_standard(const struct thresholds *thresholds, struct label_traffic *label,
			    double windows)
{
	const uint64_t after_ns = times(AFTER_MEDIANS, thresholds->median_ns);
	const bool is_most = thresholds->median_ns && label->all.total > windows / 2;
	const bool is_busy = label->busy_s > (label->waits_by_design ? 0 : MOST_BUSY_S);

	label->waits_by_design = label != thresholds->labels[0] && (is_most || is_busy) &&
				 label->median_ns > MAX(after_ns, thresholds->spec.start_ns);
	label->typical_ns = label->waits_by_design ? label->median_ns : thresholds->median_ns;
	label->choice.after_ns = times(AFTER_MEDIANS, label->typical_ns);
	label->least_ns = thresholds->least_ns;
	if (!label->waits_by_design)
		return;
	label->choice.after_ns = MAX(label->choice.after_ns, quantile(&label->all, 0.99));
	label->least_ns = times(THRESHOLD_MEDIANS / AFTER_MEDIANS, label->choice.after_ns);
}

static uint64_t very_slow_ns(const struct label_traffic *label)
{
	return MAX(label->least_ns, PG_SURE_MEDIANS * label->typical_ns);
}

/* Labels that ask for more than their share get this part of it, while there is an overdraft. */
static double part_granted(const struct thresholds *thresholds)
{
	if (thresholds->credit >= 0)
		return 1;
	return fmin(thresholds->span_s / ADVANCE_S, 1) *
	       (1 + MOST_REPAID * thresholds->credit / MOST_OVERDRAFT);
}

/* Gives each label what it asks for, up to an equal share of PLACES. Returns what is left. */
static double share_out(struct thresholds *thresholds, const double *demands, double places)
{
	double level = 0;

	for (size_t unmet = PG_LABEL_SLOTS + 1;;) {
		size_t still_unmet = 0;
		double met = 0;

		for (size_t slot = 0; slot < PG_LABEL_SLOTS; slot++) {
			still_unmet += demands[slot] > level;
			met += demands[slot] > level ? 0 : demands[slot];
		}
		if (!still_unmet || still_unmet >= unmet)
			break;
		unmet = still_unmet;
		level = (places - met) / (double)unmet;
	}
	for (size_t slot = 0; slot < PG_LABEL_SLOTS; slot++) {
		if (demands[slot] > 0)
			thresholds->labels[slot]->allotted +=
				demands[slot] > level ? level * part_granted(thresholds)
						      : demands[slot];
		places -= fmin(demands[slot], level);
	}
	return places;
}

/* The very slow windows of all labels come before any others. */
static void allot_places(struct thresholds *thresholds, double places)
{
	double very_slow[PG_LABEL_SLOTS] = {0};
	double slow[PG_LABEL_SLOTS] = {0};

	for (size_t slot = 0; slot < PG_LABEL_SLOTS; slot++) {
		struct label_traffic *label = thresholds->labels[slot];

		if (!label)
			continue;
		label->allotted = 0;
		very_slow[slot] = weight_from(&label->slowest, very_slow_ns(label));
		slow[slot] = weight_from(&label->slowest, label->least_ns) - very_slow[slot];
	}
	places = share_out(thresholds, very_slow, places);
	if (places >= 1)
		share_out(thresholds, slow, places);
	else
		for_each_label(label, thresholds)
			label->least_ns = very_slow_ns(label);
}

/* In the bucket where its places run out, windows are as good as equal, and go first come. */
static void choose_threshold(const struct thresholds *thresholds, struct label_traffic *label)
{
	struct pg_threshold *choice = &label->choice;
	const unsigned int least = pg_bucket_of(label->least_ns);
	double above = 0;

	choice->slower_than_ns = label->least_ns;
	choice->sure_ns = PG_SURE_MEDIANS * label->typical_ns;
	label->places_per_s = PLACES_PER_S;
	label->lacks_places = false;
	for (unsigned int bucket = PG_BUCKETS; bucket-- > least;) {
		above += label->slowest.of[bucket];
		if (above <= label->allotted + 1e-3)
			continue;
		choice->slower_than_ns = MAX(label->least_ns, histogram_low(bucket));
		choice->sure_ns = MAX(choice->sure_ns, histogram_low(bucket + 1));
		label->places_per_s = label->allotted / fmax(thresholds->span_s, ADVANCE_S);
		label->lacks_places = true;
		break;
	}
	choice->after_ns = after_for(thresholds, choice->slower_than_ns, choice->after_ns);
}

static void pick(struct label_traffic *label, uint64_t now)
{
	label->choice.picks = 1;
	label->picked_at = now;
}

/* Where typical windows are slow, and so under their threshold, a few are kept all the same. */
static void choose_picks(struct thresholds *thresholds, uint64_t now)
{
	struct label_traffic *next = NULL;

	for_each_label(label, thresholds) {
		const uint64_t interval_ns = label->median_ns >= PG_ALWAYS_SLOW_NS
						     ? PICK_INTERVAL_NS
						     : RARE_PICK_INTERVAL_NS;

		if (label->median_ns < thresholds->spec.start_ns ||
		    label->median_ns >= label->choice.slower_than_ns ||
		    label->slowest.total < 0.5 || now - label->picked_at < interval_ns)
			continue;
		if (label->waits_by_design) {
			if (now - label->picked_at >= PICK_MEDIANS * label->median_ns)
				pick(label, now);
		} else if (now - thresholds->kept_at >= interval_ns &&
			   (!next || label->picked_at < next->picked_at)) {
			next = label;
		}
	}
	if (next) {
		pick(next, now);
		thresholds->kept_at = now;
	}
}

void thresholds_review(struct thresholds *thresholds, uint64_t kept, uint64_t now)
{
	const double elapsed_s = seconds(now - thresholds->reviewed_at);
	const double fading = exp(-elapsed_s / HORIZON_S);
	const uint64_t after_ns = lowest_choice(thresholds).after_ns;

	thresholds->reviewed_at = now;
	thresholds->kept_at = kept ? now : thresholds->kept_at;
	thresholds->span_s = thresholds->span_s * fading + HORIZON_S * (1 - fading);
	thresholds->credit += PLACES_PER_S * elapsed_s - (double)kept;
	thresholds->credit =
		fmin(fmax(thresholds->credit, -MOST_OVERDRAFT), PLACES_PER_S * ADVANCE_S);

	const double places = PLACES_PER_S * fmax(thresholds->span_s, ADVANCE_S);

	for_each_label(label, thresholds)
		note_busy_time(label, take_fresh(label, fading, places / 2, after_ns), elapsed_s,
			       now);

	const double windows = find_median(thresholds);

	spare_following(thresholds, windows);
	thresholds->least_ns = least_threshold(thresholds, windows);
	for_each_label(label, thresholds)
		choose_standard(thresholds, label, windows);
	allot_places(thresholds, places);
	for_each_label(label, thresholds) {
		choose_threshold(thresholds, label);
		label->places_due += label->places_per_s * elapsed_s;
	}
	choose_picks(thresholds, now);
}

void thresholds_apply(struct thresholds *thresholds, unsigned int slot, struct pg_threshold *live)
{
	struct label_traffic *label = thresholds->labels[slot];
	const double left = fmax(0, (double)READ_ONCE(live->places));
	const double due = floor(label->places_due);

	WRITE_ONCE(live->slower_than_ns, label->choice.slower_than_ns);
	WRITE_ONCE(live->after_ns, label->choice.after_ns);
	WRITE_ONCE(live->sure_ns, label->choice.sure_ns);
	WRITE_ONCE(live->places, (int64_t)fmin(left + due, ceil(label->places_per_s)));
	if (label->choice.picks)
		WRITE_ONCE(live->picks, label->choice.picks);
	label->places_due -= due;
	label->choice.picks = 0;
}

struct threshold_in_force thresholds_in_force(const struct thresholds *thresholds)
{
	const struct label_traffic *busiest = thresholds->labels[0];

	for_each_label(label, thresholds)
		if (!label->waits_by_design && label->all.total > busiest->all.total)
			busiest = label;
	return (struct threshold_in_force){busiest->choice.slower_than_ns,
					   busiest->choice.after_ns};
}
