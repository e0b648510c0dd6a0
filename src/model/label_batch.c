#include "model/label_batch.h"

#include <string.h>
#include <sys/param.h>

#define MAX_BATCH_BYTES (8 << 20)

void label_rest_add(struct label_rest *rest, const struct label_windows *windows)
{
	if (windows->bucket == NO_BUCKET)
		rest->abandoned += windows->count;
	else
		rest->histogram.buckets[windows->bucket] += windows->count;
	rest->histogram.sum_ns += windows->sum_ns;
	rest->histogram.max_ns = MAX(rest->histogram.max_ns, windows->max_ns);
}

void label_rest_merge(struct label_rest *sum, const struct label_rest *rest)
{
	histogram_merge(&sum->histogram, &rest->histogram);
	sum->abandoned += rest->abandoned;
}

void label_batch_add(struct label_batch *batch, const char *label,
		     const struct label_windows *windows)
{
	if (!label || batch->bytes > MAX_BATCH_BYTES) {
		label_rest_add(&batch->rest, windows);
		return;
	}

	char *copy = batch->last_label && !strcmp(batch->last_label, label) ? NULL : xstrdup(label);

	batch->bytes += sizeof(struct label_run) + (copy ? strlen(copy) : 0);
	batch->last_label = copy ?: batch->last_label;
	vec_push(&batch->runs, (struct label_run){copy, *windows});
}

void label_batch_move(struct label_batch *to, struct label_batch *from)
{
	const char *label = NULL;

	label_rest_merge(&from->rest, &to->rest);
	to->rest = from->rest;
	if (!to->runs.count) {
		*to = *from;
		*from = (struct label_batch){0};
		return;
	}
	vec_for_each(run, &from->runs) {
		label = run->label ?: label;
		label_batch_add(to, label, &run->windows);
	}
	label_batch_free(from);
}

void label_batch_free(struct label_batch *batch)
{
	vec_for_each(run, &batch->runs)
		free(run->label);
	vec_free(&batch->runs);
	*batch = (struct label_batch){0};
}
