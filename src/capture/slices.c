#include "capture/slices.h"

#include <string.h>
#include <sys/param.h>

#include "capture/buckets.h"
#include "os/clock.h"

/* Each series may take this much, and then its rate. */
#define FIRST_BYTES (64 << 10)
#define TOTALS_BYTES_PER_SECOND 256
#define LABELS_BYTES_PER_SECOND 512
/* About what a row takes without its buckets. */
#define TOTALS_ROW_BYTES (COUNTER_COUNT + 48)
#define LABEL_ROW_BYTES 44

void capture_slices_add_labels(struct capture_slices *slices, const struct label_batch *batch)
{
	label_tally_add_batch(&slices->tally, batch);
	slices->has_new_labels |= !label_batch_is_empty(batch);
}

void capture_slices_keep(struct capture_slices *slices, const char *group, uint64_t kept_ns)
{
	label_tally_keep(&slices->tally, group, 1, kept_ns);
}

/* Adds to *SUM what TOTAL has gained over *COUNTED. A few counters can fall back. */
static bool take_gain(uint64_t *sum, uint64_t *counted, uint64_t total)
{
	if (total <= *counted)
		return false;
	*sum += total - *counted;
	*counted = total;
	return true;
}

static bool take_news(struct capture_slices *slices, const struct slice_news *news)
{
	struct histogram *histogram = &slices->histogram;
	uint64_t limit_ns = 0;
	bool gained = false;

	for (int i = 0; i < COUNTER_COUNT; i++)
		gained |= take_gain(&slices->counters.value[i], &slices->counted.value[i],
				    news->counters->value[i]);
	for (unsigned int i = 0; i < PG_BUCKETS; i++)
		if (take_gain(&histogram->buckets[i], &slices->histogrammed.buckets[i],
			      news->histogram->buckets[i]))
			limit_ns = histogram_low(i + 1);
	take_gain(&histogram->sum_ns, &slices->histogrammed.sum_ns, news->histogram->sum_ns);
	if (limit_ns)
		histogram->max_ns =
			MAX(histogram->max_ns, MIN(news->histogram->max_ns, limit_ns - 1));
	return gained || limit_ns;
}

static void extend(struct slice_series *series, uint64_t from, uint64_t to)
{
	if (!series->is_open)
		series->start = from;
	series->end = to;
	series->is_open = series->changed = true;
}

static void write_totals(struct capture_slices *slices, struct capture_store *store)
{
	enum {
		FIRST_COUNTER = 6
	};
	struct slice_series *series = &slices->totals;
	struct packed_buckets packed;

	buckets_pack(slices->histogram.buckets, &packed);

	struct sql_value row[FIRST_COUNTER + COUNTER_COUNT] = {
		number_value(series->closed_rows + 1),
		number_value(series->start),
		number_value(series->end),
		number_value(slices->histogram.sum_ns),
		number_value(slices->histogram.max_ns),
		blob_value(packed.bytes, packed.size),
	};

	for (int i = 0; i < COUNTER_COUNT; i++)
		row[FIRST_COUNTER + i] = number_value(slices->counters.value[i]);
	store_run_values(store, SQL_SLICE, row, ARRAY_SIZE(row));
	series->open_rows = 1;
	series->open_bytes = TOTALS_ROW_BYTES + packed.size;
}

static void write_label(struct capture_slices *slices, const char *label,
			const struct label_rest *windows, struct capture_store *store)
{
	const struct histogram *histogram = &windows->histogram;
	const uint64_t seen = histogram_count(histogram) + windows->abandoned;
	struct slice_series *series = &slices->labels;
	struct packed_buckets packed;

	if (!seen)
		return;

	const uint64_t name = intern_name(store, SQL_LABEL_NAME, label);

	if (label && name > slices->last_name) {
		slices->last_name = name;
		series->closed_bytes += strlen(label);
	}
	buckets_pack(histogram->buckets, &packed);
	store_run(store, SQL_LABEL_SLICE, number_value(series->closed_rows + ++series->open_rows),
		  number_value(series->start), number_value(series->end),
		  number_value(histogram->sum_ns), number_value(histogram->max_ns),
		  blob_value(packed.bytes, packed.size), id_value(name), number_value(seen));
	series->open_bytes += LABEL_ROW_BYTES + packed.size;
}

static void write_labels(struct capture_slices *slices, struct capture_store *store)
{
	struct label_rest windows;

	store_run(store, SQL_DELETE_LABEL_SLICES, number_value(slices->labels.closed_rows));
	slices->labels.open_rows = slices->labels.open_bytes = 0;
	label_tally_list(&slices->tally, &windows);
	write_label(slices, NULL, &windows, store);
	vec_for_each(count, &slices->tally.counts) {
		if (!(*count)->listed)
			continue;
		windows = (struct label_rest){0};
		label_count_add_to(*count, &windows);
		write_label(slices, (*count)->label, &windows, store);
	}
}

void capture_slices_write(struct capture_slices *slices, const struct slice_news *news,
			  struct capture_store *store)
{
	const uint64_t to = MAX(slices->time, news->time);
	const uint64_t from = MIN(MAX(slices->time, news->quiet_until), to);

	if (take_news(slices, news))
		extend(&slices->totals, from, to);
	if (slices->has_new_labels)
		extend(&slices->labels, from, to);
	slices->has_new_labels = false;
	slices->time = to;
	if (slices->totals.changed)
		write_totals(slices, store);
	if (slices->labels.changed)
		write_labels(slices, store);
}

static bool close_if_affordable(struct slice_series *series, uint64_t time,
				uint64_t bytes_per_second)
{
	const uint64_t allowed = FIRST_BYTES + time / NS_PER_MS * bytes_per_second / 1000;

	series->changed = false;
	if (!series->is_open || series->closed_bytes + series->open_bytes > allowed)
		return false;
	*series = (struct slice_series){.closed_rows = series->closed_rows + series->open_rows,
					.closed_bytes = series->closed_bytes + series->open_bytes};
	return true;
}

void capture_slices_committed(struct capture_slices *slices)
{
	if (close_if_affordable(&slices->totals, slices->time, TOTALS_BYTES_PER_SECOND)) {
		slices->counters = (struct counters){0};
		slices->histogram = (struct histogram){0};
	}
	if (close_if_affordable(&slices->labels, slices->time, LABELS_BYTES_PER_SECOND)) {
		label_tally_free(&slices->tally);
		slices->tally = (struct label_tally){0};
	}
}
