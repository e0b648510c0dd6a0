#include "report/html/listing.h"

#include <math.h>
#include <sys/param.h>

#include "report/load/rows.h"

/* Samples past these are thinned, which costs less than a window does. */
#define SAMPLES_CHARGED 256
/* So that one enormous window cannot take a stratum's whole part. */
#define MOST_CHARGED (MAX_LISTED_ROWS / 256)
/* 2^64 over the golden ratio, whose multiples spread more evenly than random numbers do. */
#define GOLDEN_STEP 0x9e3779b97f4a7c15ULL

static const double parts[STRATUM_COUNT] = {
	[STRATUM_SLOWEST] = 0.25,
	[STRATUM_SAMPLED] = 0.6,
	[STRATUM_UNCLOSED] = 0.05,
	[STRATUM_BASELINE] = 0.1,
};

/* A window that may yet be listed. */
struct listing_candidate {
	uint32_t capture;
	int64_t id;
	double priorities[STRATUM_COUNT]; /* 0 where it does not belong */
	uint64_t samples;
	uint64_t other_rows;
};

struct census {
	struct row_visitor rows;
	struct page_listing *listing;
	VEC(struct listing_candidate) candidates; /* by capture and id */
	bool in_candidate;			  /* the window being read is the last of those */
};

static struct census *census_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct census, rows);
}

static enum stratum stratum_of(const struct report_window *window)
{
	if (window->baseline)
		return STRATUM_BASELINE;
	return window->exclusion ? STRATUM_UNCLOSED : STRATUM_SAMPLED;
}

/* What its chance of being sampled is in proportion to. */
static double size_of(const struct report_window *window)
{
	return stratum_of(window) == STRATUM_SAMPLED ? (double)window->duration_ns + 1 : 1;
}

static struct listing_candidate candidate_of(const struct report_window *window)
{
	const uint64_t step = hash_mix(1, window->capture) + (uint64_t)window->id * GOLDEN_STEP;
	const double chance = ldexp((double)(step >> 11) + 1, -53);
	struct listing_candidate candidate = {window->capture, .id = window->id};

	candidate.priorities[stratum_of(window)] = size_of(window) / chance;
	if (stratum_of(window) == STRATUM_SAMPLED)
		candidate.priorities[STRATUM_SLOWEST] = size_of(window);
	return candidate;
}

static bool is_listed(const struct page_listing *listing, const struct listing_candidate *candidate)
{
	for (enum stratum stratum = 0; stratum < STRATUM_COUNT; stratum++)
		if (candidate->priorities[stratum] > listing->thresholds[stratum])
			return true;
	return false;
}

double listing_weight(const struct page_listing *listing, const struct report_window *window)
{
	const struct listing_candidate candidate = candidate_of(window);

	if (!is_listed(listing, &candidate))
		return 0;
	if (candidate.priorities[STRATUM_SLOWEST] > listing->thresholds[STRATUM_SLOWEST])
		return 1;
	return fmax(1, listing->thresholds[stratum_of(window)] / size_of(window));
}

bool listing_has_all(const struct page_listing *listing)
{
	const double *thresholds = listing->thresholds;

	return !(thresholds[STRATUM_SLOWEST] && thresholds[STRATUM_SAMPLED]) &&
	       !thresholds[STRATUM_UNCLOSED];
}

static uint64_t charge_of(const struct listing_candidate *candidate)
{
	return MIN(MIN(candidate->samples, SAMPLES_CHARGED) + candidate->other_rows, MOST_CHARGED);
}

struct bid {
	double priority;
	uint64_t rows;
};

static int compare_bids(const void *left, const void *right)
{
	return order(((const struct bid *)right)->priority, ((const struct bid *)left)->priority);
}

/* To the priority of the first candidate that there is no room for. */
static void raise_threshold(struct census *census, enum stratum stratum)
{
	double *threshold = &census->listing->thresholds[stratum];
	VEC(struct bid) bids = {0};
	uint64_t rows = 0;

	vec_for_each(candidate, &census->candidates)
		if (candidate->priorities[stratum] > *threshold)
			vec_push(&bids, (struct bid){candidate->priorities[stratum],
						     charge_of(candidate)});
	vec_sort(&bids, compare_bids);
	for (size_t i = 0; i < bids.count; i++) {
		rows += bids.items[i].rows;
		if ((double)i >= parts[stratum] * MAX_LISTED_WINDOWS ||
		    (double)rows > parts[stratum] * MAX_LISTED_ROWS) {
			*threshold = bids.items[i].priority;
			break;
		}
	}
	vec_free(&bids);
}

/* Thresholds only rise as more rows are counted, so what is dropped early stays dropped. */
static void drop_candidates(struct census *census)
{
	size_t count = 0;

	for (enum stratum stratum = 0; stratum < STRATUM_COUNT; stratum++)
		raise_threshold(census, stratum);
	vec_for_each(candidate, &census->candidates)
		if (is_listed(census->listing, candidate))
			census->candidates.items[count++] = *candidate;
	census->candidates.count = count;
}

static bool wants_window(struct row_visitor *visitor, const struct report_window *window)
{
	return listing_weight(census_of(visitor)->listing, window) > 0;
}

static void add_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct census *census = census_of(visitor);

	if (census->candidates.count >= 2UL * MAX_LISTED_WINDOWS)
		drop_candidates(census);
	census->in_candidate = wants_window(visitor, window);
	if (census->in_candidate)
		vec_push(&census->candidates, candidate_of(window));
}

static void count_row(struct census *census)
{
	if (census->in_candidate)
		census->candidates.items[census->candidates.count - 1].other_rows++;
}

static void add_part(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part)
{
	(void)window;
	(void)part;
	count_row(census_of(visitor));
}

static void add_wait(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait)
{
	(void)window;
	(void)wait;
	count_row(census_of(visitor));
}

static int compare_candidates(const void *left, const void *right)
{
	const struct listing_candidate *a = left;
	const struct listing_candidate *b = right;

	return order(a->capture, b->capture) ?: order(a->id, b->id);
}

static void add_sample(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	const struct census *census = census_of(visitor);
	const struct listing_candidate key = {window->capture, .id = window->id};
	struct listing_candidate *candidate =
		census->candidates.count
			? bsearch(&key, census->candidates.items, census->candidates.count,
				  sizeof(key), compare_candidates)
			: NULL;

	(void)sample;
	if (candidate)
		candidate->samples++;
}

static bool all_fit(const struct census *census)
{
	uint64_t rows = 0;

	vec_for_each(candidate, &census->candidates)
		rows += charge_of(candidate);
	return census->candidates.count <= MAX_LISTED_WINDOWS && rows <= MAX_LISTED_ROWS;
}

/* The most for each window that keeps the samples of all within the limit. */
static uint64_t sample_limit(const struct census *census)
{
	uint64_t most = MAX_LISTED_ROWS;

	for (; most > SAMPLES_CHARGED; most /= 2) {
		uint64_t samples = 0;

		vec_for_each(candidate, &census->candidates)
			samples += MIN(candidate->samples, most);
		if (samples <= MAX_LISTED_ROWS)
			break;
	}
	return MAX(most, SAMPLES_CHARGED);
}

int listing_choose(const struct selection *selection, struct page_listing *listing,
		   struct error *error)
{
	const struct report_totals *totals = &selection->totals;
	const uint64_t rows = totals->samples + totals->baseline_samples + totals->merged_waits +
			      totals->merged_parts;
	struct census census = {
		.rows = {.window = add_window,
			 .part = add_part,
			 .wait = add_wait,
			 .sample = add_sample,
			 .wants = wants_window},
		.listing = listing,
	};

	*listing = (struct page_listing){.most_windows = totals->kept + totals->typical,
					 .most_samples = MAX_LISTED_ROWS};
	if (listing->most_windows <= MAX_LISTED_WINDOWS && rows <= MAX_LISTED_ROWS)
		return 0;

	const int status = selection_scan(selection, &census.rows, error);

	if (listing->most_windows > MAX_LISTED_WINDOWS || !all_fit(&census))
		drop_candidates(&census);
	listing->most_windows = census.candidates.count;
	listing->most_samples = sample_limit(&census);
	vec_free(&census.candidates);
	return status;
}
