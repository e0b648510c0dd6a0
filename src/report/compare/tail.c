#include "report/compare/tail.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "model/histogram.h"
#include "os/clock.h"

/*
 * Equal runs differ a little however long they are, by clock speed, caches and placement. So a
 * window must be longer by this factor, and then by this time or else its own length,
 */
#define LEAST_FACTOR 1.2
#define LEAST_EXTRA_NS (250.0 * NS_PER_US)
/* and the odds of being so must have grown by this factor, */
#define LEAST_ODDS 1.5
/* in at least this many independent cases. */
#define LEAST_CASES 3

/* Windows that fill fewer episodes alike may be one long stall, and are not evenly spread. */
#define LEAST_EPISODES 10
#define MAX_EPISODE 65536

struct tail_bin *tail_find(const struct tail *tail, uint32_t bucket)
{
	const size_t count = count_starting_by(&tail->bins, bucket);

	return count && tail->bins.items[count - 1].start == bucket ? &tail->bins.items[count - 1]
								    : NULL;
}

static struct tail_sums *sums_at(struct tail *tail, uint32_t bucket)
{
	const size_t index = count_starting_by(&tail->bins, bucket);

	if (index && tail->bins.items[index - 1].start == bucket)
		return &tail->bins.items[index - 1].sums;
	vec_push(&tail->bins, (struct tail_bin){0});

	struct tail_bin *bin = tail->bins.items + index;

	memmove(bin + 1, bin, (tail->bins.count - 1 - index) * sizeof(*bin));
	*bin = (struct tail_bin){.start = bucket};
	return &bin->sums;
}

void tail_add(struct tail *tail, uint32_t bucket, double windows, double weight)
{
	struct tail_sums *sums = sums_at(tail, bucket);

	sums->count += windows * weight;
	sums->squares += windows * weight * weight;
}

static int longest_first(const void *left, const void *right)
{
	return order(*(const uint32_t *)right, *(const uint32_t *)left);
}

/* A pair exceeds a length if its shorter window does, so it is counted in that one's bucket. */
void tail_settle(struct tail *tail)
{
	vec_sort(&tail->episode, longest_first);
	for (size_t rank = 0; rank < tail->episode.count; rank++) {
		struct tail_sums *sums = sums_at(tail, tail->episode.items[rank]);

		sums->placed++;
		sums->pairs += 2 * (double)rank + 1;
	}
	tail->episode.count = 0;
}

void tail_place(struct tail *tail, uint32_t bucket, int64_t start, uint64_t duration_ns)
{
	const int64_t end = (int64_t)(start + duration_ns);
	const double gap = (double)start - (double)tail->episode_end;
	/* Captures of several targets each start again from an earlier time. */
	const bool went_back = gap + (double)duration_ns < -(double)NS_PER_S;

	if (gap >= (double)tail->episode_gap_ns || went_back || tail->episode.count == MAX_EPISODE)
		tail_settle(tail);
	if (!tail->episode.count)
		tail->episode_end = end;
	vec_push(&tail->episode, bucket);
}

void tail_free(struct tail *tail)
{
	vec_free(&tail->bins);
	vec_free(&tail->episode);
}

static double log_choose(double n, double k)
{
	int sign;

	return lgamma_r(n + 1, &sign) - lgamma_r(k + 1, &sign) - lgamma_r(n - k + 1, &sign);
}

/* So many of so many, as if they were independent. */
struct proportion {
	double some;
	double all;
};

/* Fisher's exact test, one-sided. The caller has seen to it that the terms fall quickly. */
static double chance_of(struct proportion before, struct proportion after)
{
	const double some = before.some + after.some;
	double term = exp(log_choose(after.all, after.some) + log_choose(before.all, before.some) -
			  log_choose(before.all + after.all, some));
	double sum = term;

	while (before.some >= 1 && after.all - after.some >= 1 && term > sum * 1e-6) {
		term *= (after.all - after.some) / (after.some + 1) * before.some /
			(before.all - before.some + 1);
		sum += term;
		after.some++;
		before.some--;
	}
	/* A count that was scaled down is not whole, and its fraction has a term too. */
	if (before.some > 0 && before.some < 1 && after.all > after.some)
		sum += term * before.some * (after.all - after.some) / (after.some + 1) /
		       (before.all - before.some + 1);
	return fmin(sum, 1);
}

/* The sums of a tail from some bucket up, for buckets that only go down. */
struct descent {
	const struct tail *tail; /* or NULL */
	size_t passed;
	struct tail_sums sums;
	double total_ns;
};

static struct tail_sums descend_to(struct descent *descent, uint32_t bucket)
{
	const struct tail *tail = descent->tail;

	for (; tail && descent->passed < tail->bins.count; descent->passed++) {
		const struct tail_bin *bin =
			&tail->bins.items[tail->bins.count - 1 - descent->passed];

		if (bin->start < bucket)
			break;
		descent->total_ns += bin->sums.count * (double)histogram_middle(bin->start);
		descent->sums.count += bin->sums.count;
		descent->sums.squares += bin->sums.squares;
		descent->sums.placed += bin->sums.placed;
		descent->sums.pairs += bin->sums.pairs;
	}
	return descent->sums;
}

struct side_descent {
	const struct tail_side *side;
	struct descent known;
	struct descent unknown;
	struct descent weights;
};

/* The windows of one side that reach some length. */
struct excess {
	double count;
	double weight; /* how many each kept one stands for: Kish's design effect */
	double burst;  /* how many come at a time */
};

static double typical_weight(struct tail_sums sums)
{
	return sums.count > 0 ? fmax(1, sums.squares / sums.count) : 1;
}

/*
 * The variance of the episodes' counts over their mean. Where most windows have no known time, all
 * that open within one stall are taken to go together. On average, each waited for half of it.
 */
static double burst_of(const struct tail_side *side, const struct descent *known)
{
	const struct tail_sums sums = known->sums;
	const double stall_ns = 2 * known->total_ns / fmax(sums.count, 1);
	const double episodes =
		fmax(1, side->recorded_ns / ((double)side->known->episode_gap_ns + stall_ns + 1));
	const double spread = fmax(episodes, LEAST_EPISODES);
	const double seen =
		(spread * sums.pairs / fmax(sums.placed, 1) - sums.placed) / (spread - 1);
	const double burst = sums.placed >= sums.count / 2 && sums.placed > 0
				     ? seen * sums.count / sums.placed
				     : fmax(seen, side->windows / episodes);

	return fmax(1, fmin(burst, sums.count));
}

/* If the sides are equal, the earlier has such bursts too, and the larger the busier it was. */
static double burst_before(const struct tail_side *before, const struct tail_side *after,
			   double burst_after)
{
	const double rates = before->windows * after->recorded_ns /
			     fmax(after->windows * before->recorded_ns, 1);

	return after->known->episode_gap_ns || burst_after > 1 ? burst_after * fmax(rates, 1)
							       : burst_after;
}

static struct excess excess_at(struct side_descent *descent, uint32_t bucket)
{
	const struct tail_sums known = descend_to(&descent->known, bucket);
	const struct tail_sums unknown = descend_to(&descent->unknown, bucket);

	return (struct excess){
		.count = fmin(known.count + unknown.count, descent->side->windows),
		.weight = fmax(fmax(typical_weight(known), typical_weight(unknown)),
			       typical_weight(descend_to(&descent->weights, bucket))),
		.burst = burst_of(descent->side, &descent->known),
	};
}

static struct side_descent descent_of(const struct tail_side *side)
{
	return (struct side_descent){
		side, {.tail = side->known}, {.tail = side->unknown}, {.tail = side->weights}};
}

/* The length from which an earlier window counts as no shorter than a later one of NS. */
static uint64_t within_noise_of(uint64_t ns)
{
	return (uint64_t)fmax(((double)ns - LEAST_EXTRA_NS) / LEAST_FACTOR,
			      (double)ns / (LEAST_FACTOR + 1));
}

/* Rao and Scott's correction: both counts shrink by how much their variance is inflated. */
static struct proportion effective(const struct tail_side *side, struct excess excess, double burst)
{
	const double inflation = excess.weight + burst - 1;

	return (struct proportion){excess.count / inflation, side->windows / inflation};
}

static double chance_if_clear(struct proportion before, struct proportion after)
{
	const bool is_likelier = after.some * (before.all - before.some) >
				 LEAST_ODDS * before.some * (after.all - after.some);

	return after.some >= LEAST_CASES && is_likelier ? chance_of(before, after) : 1;
}

struct tail_verdict tail_test(const struct tail_side *before, const struct tail_side *after)
{
	struct side_descent earlier = descent_of(before);
	struct side_descent earlier_alike = descent_of(before);
	struct side_descent later = descent_of(after);
	struct tail_verdict verdict = {.p = 1, .p_if_lone = 1};

	for (size_t i = after->known->bins.count; before->windows > 0 && i-- > 0;) {
		const uint32_t bucket = after->known->bins.items[i].start;
		const uint64_t ns = histogram_low(bucket);
		const struct excess was = excess_at(&earlier, pg_bucket_of(within_noise_of(ns)));
		const struct excess is = excess_at(&later, bucket);
		const double burst = fmax(was.burst, burst_before(before, after, is.burst));
		const double p = chance_if_clear(effective(before, was, burst),
						 effective(after, is, is.burst));

		verdict.p_if_lone =
			fmin(verdict.p_if_lone,
			     chance_if_clear(effective(before, was, 1), effective(after, is, 1)));
		if (p >= 1 || p > verdict.p)
			continue;
		verdict.p = p;
		verdict.over_ns = ns;
		verdict.before_ratio = excess_at(&earlier_alike, bucket).count / before->windows;
		verdict.after_ratio = is.count / after->windows;
	}
	return verdict;
}
