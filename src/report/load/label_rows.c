#include "report/load/label_rows.h"

#include <string.h>
#include <sys/param.h>

#include "model/label_tally.h"
#include "report/load/labels.h"
#include "report/load/seen.h"

struct seen_by_label {
	struct seen_visitor visitor;
	struct label_tally *tally;
};

static void add_seen(struct seen_visitor *visitor, const struct seen_slice *slice,
		     const struct label_windows *windows)
{
	label_tally_add(container_of(visitor, struct seen_by_label, visitor)->tally, slice->label,
			windows);
}

static bool knows_seen(const struct selection *selection, uint32_t rule)
{
	vec_for_each(capture, &selection->captures)
		if (capture->rule == rule && !capture->counts_labels && !capture->kept_all)
			return false;
	return true;
}

/* Windows that idled until the end stay out of percentiles. */
static void take_out_idle(const struct labels *kept, const struct label_tally *tally,
			  const struct label_count *of, struct histogram *histogram)
{
	vec_for_each(idle, &kept->still_open) {
		const struct label_count *count =
			idle->raw ? label_tally_find(tally, idle->raw) : NULL;
		uint64_t *windows = &histogram->buckets[pg_bucket_of(idle->duration_ns)];

		if ((count && count->listed ? count : NULL) == of && *windows)
			--*windows;
	}

	unsigned int end = PG_BUCKETS;

	while (end && !histogram->buckets[end - 1])
		end--;
	histogram->max_ns = MIN(histogram->max_ns, histogram_low(end));
}

/* COUNT is NULL for the rest. */
static void describe_seen(struct label_row *row, const struct labels *kept,
			  const struct label_tally *tally, const struct label_count *count,
			  struct label_rest *all)
{
	struct histogram *histogram = &all->histogram;

	row->seen = MAX(histogram_count(histogram) + all->abandoned, row->kept);
	take_out_idle(kept, tally, count, histogram);
	row->p50_ns = histogram_percentile(histogram, 0.5);
	row->p99_ns = histogram_percentile(histogram, 0.99);
	row->p999_ns = histogram_percentile(histogram, 0.999);
	row->max_ns = histogram->max_ns;
}

static void move_kept(struct label_row *to, struct label_row *from, const struct label_sum *sum)
{
	to->kept = sum->kept;
	to->merged = sum->windows;
	to->kept_ns = sum->total_ns;
	to->times = sum->times;
	if (!from)
		return;
	from->kept -= to->kept;
	from->merged -= to->merged;
	from->kept_ns -= to->kept_ns;
	from->times.running -= to->times.running;
	from->times.runnable -= to->times.runnable;
	from->times.blocked -= to->times.blocked;
	from->times.unsampled -= to->times.unsampled;
}

static int by_rank(const void *left, const void *right)
{
	const struct label_row *a = left;
	const struct label_row *b = right;

	return order(a->rule, b->rule)	       ?: order(!a->raw, !b->raw)
	       ?: order(b->kept_ns, a->kept_ns) ?: order(b->seen, a->seen)
						 ?: strcmp(a->raw ?: "", b->raw ?: "");
}

static void add_rows(const struct selection *selection, struct label_row other,
		     const struct labels *kept, struct label_tally *tally, struct label_rows *rows)
{
	struct label_rest rest;

	for (size_t i = 0; i < kept->list.count && i < MAX_LISTED_LABELS; i++)
		label_tally_keep(tally, kept->list.items[i].raw, kept->list.items[i].kept,
				 kept->list.items[i].total_ns);
	label_tally_list(tally, &rest);
	move_kept(&other, NULL, &kept->all);
	vec_for_each(entry, &tally->counts) {
		const struct label_count *count = *entry;
		const struct label_sum *sum = labels_find(kept, count->label);

		if (!count->listed || (selection->one_window && !sum))
			continue;

		struct label_row row = {xstrdup(count->label), other.rule,
					.knows_seen = other.knows_seen};
		struct label_rest own = {0};

		if (sum)
			move_kept(&row, &other, sum);
		label_count_add_to(count, &own);
		describe_seen(&row, kept, tally, count, &own);
		vec_push(rows, row);
	}
	describe_seen(&other, kept, tally, NULL, &rest);
	if (selection->one_window ? other.kept : other.seen)
		vec_push(rows, other);
}

static int add_rule(const struct selection *selection, uint32_t rule, struct label_rows *rows,
		    struct error *error)
{
	const struct label_row other = {.rule = rule, .knows_seen = knows_seen(selection, rule)};
	auto_with(labels_free) struct labels kept = {0};
	auto_with(label_tally_free) struct label_tally tally = {0};
	struct seen_by_label seen = {{add_seen, .by_label = true}, &tally};
	int status = selection->totals.labelled ? labels_of(selection, rule, &kept, error) : 0;
	bool has_labels = kept.list.count;

	vec_for_each(capture, &selection->captures)
		has_labels |= capture->rule == rule && capture->counts_labels;
	if (status || !has_labels)
		return status;
	if (other.knows_seen)
		status = selection_scan_seen(selection, rule, &seen.visitor, error);
	if (!status)
		add_rows(selection, other, &kept, &tally, rows);
	return status;
}

int label_rows_of(const struct selection *selection, struct label_rows *rows, struct error *error)
{
	int status = 0;

	if (selection->loader->request.without_labels)
		return 0;
	for (uint32_t rule = 0; !status && rule < selection->rules.count; rule++)
		status = add_rule(selection, rule, rows, error);
	vec_sort(rows, by_rank);
	return status;
}

void label_rows_free(struct label_rows *rows)
{
	vec_for_each(row, rows)
		free(row->raw);
	vec_free(rows);
}
