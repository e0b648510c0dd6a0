#include "report/load/labels.h"

#include <string.h>

#include "model/label_tally.h"
#include "report/load/rows.h"

#define MAX_LABEL_SUMS 32768
#define SURVIVORS (MAX_LABEL_SUMS / 4)

struct label_counter {
	struct row_visitor visitor;
	const struct selection *selection;
	struct labels *labels;
	bool is_part; /* there were too many */
	bool recounts;
};

static int by_total(const void *left, const void *right)
{
	const struct label_sum *a = left;
	const struct label_sum *b = right;

	return order(b->total_ns, a->total_ns) ?: strcmp(a->raw, b->raw);
}

static int by_credit(const void *left, const void *right)
{
	return order(((const struct label_sum *)right)->credit,
		     ((const struct label_sum *)left)->credit);
}

/*
 * Misra and Gries's heavy hitters: all pay the same from their credit, and those with none left go.
 * The heaviest so far stay too, since a label that comes only once has no way to earn more.
 */
static void make_room(struct label_counter *counter)
{
	struct labels *labels = counter->labels;
	size_t kept = 0;

	vec_sort(&labels->list, by_credit);

	const uint64_t fee = labels->list.items[SURVIVORS].credit;

	vec_sort(&labels->list, by_total);
	map_free(&labels->indexes);
	for (size_t i = 0; i < labels->list.count; i++) {
		struct label_sum sum = labels->list.items[i];

		sum.credit = sum.credit > fee ? sum.credit - fee : 0;
		if (!sum.credit && i >= SURVIVORS) {
			free(sum.raw);
			continue;
		}
		numbers_put(&labels->indexes, hash_text(0, sum.raw), kept);
		labels->list.items[kept++] = sum;
	}
	labels->list.count = kept;
	counter->is_part = true;
}

static void add_window(const struct selection *selection, struct label_sum *sum,
		       const struct report_window *window)
{
	sum->kept++;
	if (!is_merged(selection, window))
		return;
	sum->windows++;
	sum->total_ns += window->duration_ns;
	sum->credit += window->duration_ns;
	add_times(&sum->times, window);
}

static void count_label(struct label_counter *counter, const char *raw,
			const struct report_window *window)
{
	struct labels *labels = counter->labels;
	const uint64_t key = hash_text(0, raw);
	uint64_t index;

	if (!numbers_get(&labels->indexes, key, &index)) {
		if (counter->recounts)
			return;
		if (labels->list.count == MAX_LABEL_SUMS)
			make_room(counter);
		index = labels->list.count;
		numbers_put(&labels->indexes, key, index);
		vec_push(&labels->list, (struct label_sum){.raw = xstrdup(raw)});
	}
	add_window(counter->selection, &labels->list.items[index], window);
}

static void count_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct label_counter *counter = container_of(visitor, struct label_counter, visitor);
	struct labels *labels = counter->labels;

	if (window->baseline)
		return;

	auto_free char *raw = window->raw_label ? label_group(window->raw_label) : NULL;

	if (raw)
		count_label(counter, raw, window);
	if (counter->recounts)
		return;
	add_window(counter->selection, &labels->all, window);
	if (window->exclusion == EXCLUDED_STILL_OPEN && labels->still_open.count < MAX_LABEL_SUMS)
		vec_push(&labels->still_open, (struct idle_window){take(raw), window->duration_ns});
}

int labels_of(const struct selection *selection, uint32_t rule, struct labels *labels,
	      struct error *error)
{
	struct label_counter counter = {
		.visitor = {.window = count_window, .rule = &selection->rules.items[rule]},
		.selection = selection,
		.labels = labels};
	int status = selection_scan(selection, &counter.visitor, error);

	/* A survivor may have gone and come back, so each is counted again. */
	if (!status && counter.is_part) {
		vec_for_each(sum, &labels->list)
			*sum = (struct label_sum){.raw = sum->raw};
		counter.recounts = true;
		status = selection_scan(selection, &counter.visitor, error);
	}
	vec_sort(&labels->list, by_total);
	vec_for_each(sum, &labels->list)
		numbers_put(&labels->indexes, hash_text(0, sum->raw), sum - labels->list.items);
	return status;
}

const struct label_sum *labels_find(const struct labels *labels, const char *raw)
{
	uint64_t index;

	return numbers_get(&labels->indexes, hash_text(0, raw), &index) ? &labels->list.items[index]
									: NULL;
}

void labels_free(struct labels *labels)
{
	vec_for_each(sum, &labels->list)
		free(sum->raw);
	vec_for_each(idle, &labels->still_open)
		free(idle->raw);
	vec_free(&labels->list);
	vec_free(&labels->still_open);
	map_free(&labels->indexes);
}
