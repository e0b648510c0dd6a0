#include "capture/labels.h"

#include <string.h>

/* The row whose label is NULL. */
#define REST_ID 0

void capture_labels_add(struct capture_labels *labels, const struct label_batch *batch)
{
	label_tally_add_batch(&labels->tally, batch);
	labels->changed |= !label_batch_is_empty(batch);
}

void capture_labels_keep(struct capture_labels *labels, const char *group, uint64_t kept_ns)
{
	label_tally_keep(&labels->tally, group, 1, kept_ns);
	labels->changed = true;
}

static void delete_rows(struct capture_store *store, uint64_t first_id, uint64_t last_id)
{
	store_run(store, SQL_DELETE_LABELS, number_value(first_id), number_value(last_id));
	store_run(store, SQL_DELETE_LABEL_BUCKETS, number_value(first_id), number_value(last_id));
}

static void write_bucket(struct capture_store *store, uint64_t id, unsigned int bucket,
			 uint64_t windows)
{
	store_run(store, SQL_LABEL_BUCKET, number_value(id), number_value(histogram_low(bucket)),
		  number_value(windows));
}

static void write_count(struct capture_store *store, struct label_count *count)
{
	if (count->stored && !count->changed)
		return;
	store_run(store, SQL_LABEL, number_value(count->id), text_value(count->label),
		  number_value(count->seen), number_value(count->sum_ns),
		  number_value(count->max_ns));
	vec_for_each(bucket, &count->buckets) {
		if (bucket->changed || !count->stored)
			write_bucket(store, count->id, bucket->start, bucket->count);
		bucket->changed = false;
	}
	count->changed = false;
}

static void write_rest(struct capture_store *store, const struct label_rest *rest,
		       const struct label_rest *stored)
{
	const struct histogram *histogram = &rest->histogram;

	if (!memcmp(rest, stored, sizeof(*rest)))
		return;
	store_run(store, SQL_LABEL, number_value(REST_ID), text_value(NULL),
		  number_value(histogram_count(histogram) + rest->abandoned),
		  number_value(histogram->sum_ns), number_value(histogram->max_ns));
	for (unsigned int bucket = 0; bucket < PG_BUCKETS; bucket++)
		if (histogram->buckets[bucket] != stored->histogram.buckets[bucket])
			write_bucket(store, REST_ID, bucket, histogram->buckets[bucket]);
}

void capture_labels_write(struct capture_labels *labels, struct capture_store *store)
{
	struct label_rest rest;

	if (!labels->changed && !labels->in_doubt)
		return;
	if (labels->in_doubt) {
		delete_rows(store, REST_ID, labels->tally.last_id);
		labels->stored_rest = (struct label_rest){0};
		vec_for_each(count, &labels->tally.counts)
			(*count)->stored = false;
	}
	label_tally_list(&labels->tally, &rest);
	vec_for_each(count, &labels->tally.counts) {
		const bool belongs = (*count)->listed && (*count)->seen;

		if (belongs)
			write_count(store, *count);
		else if ((*count)->stored)
			delete_rows(store, (*count)->id, (*count)->id);
		(*count)->stored = belongs;
	}
	write_rest(store, &rest, &labels->stored_rest);
	labels->stored_rest = rest;
	labels->changed = labels->in_doubt = false;
}
