#include "report/load/labels.h"

#include <string.h>

#include "report/load/rows.h"

#define SURVIVORS (MAX_LABEL_SUMS / 4)

struct label_counter {
	struct row_visitor visitor;
	const struct selection *selection;
	struct labels *labels;
	struct map indexes; /* by a hash of the text */
	bool takes_new;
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
	map_free(&counter->indexes);
	for (size_t i = 0; i < labels->list.count; i++) {
		struct label_sum sum = labels->list.items[i];

		sum.credit = sum.credit > fee ? sum.credit - fee : 0;
		if (!sum.credit && i >= SURVIVORS) {
			free(sum.raw);
			continue;
		}
		numbers_put(&counter->indexes, hash_text(0, sum.raw), kept);
		labels->list.items[kept++] = sum;
	}
	labels->list.count = kept;
	labels->is_part = true;
}

static void count_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct label_counter *counter = container_of(visitor, struct label_counter, visitor);
	struct labels *labels = counter->labels;
	const uint64_t key = hash_text(0, window->raw_label);
	uint64_t index;

	if (!window->raw_label || !is_merged(counter->selection, window))
		return;
	if (!numbers_get(&counter->indexes, key, &index)) {
		if (!counter->takes_new)
			return;
		if (labels->list.count == MAX_LABEL_SUMS)
			make_room(counter);
		index = labels->list.count;
		numbers_put(&counter->indexes, key, index);
		vec_push(&labels->list, (struct label_sum){.raw = xstrdup(window->raw_label)});
	}

	struct label_sum *sum = &labels->list.items[index];

	sum->windows++;
	sum->total_ns += window->duration_ns;
	sum->credit += window->duration_ns;
	if (window->duration_ns > sum->max_ns)
		sum->max_ns = window->duration_ns;
	add_times(&sum->times, window);
}

int labels_of(const struct selection *selection, struct labels *labels, struct error *error)
{
	struct label_counter counter = {.visitor.window = count_window,
					.selection = selection,
					.labels = labels,
					.takes_new = true};
	int status = selection_scan(selection, &counter.visitor, error);

	/* A survivor may have gone and come back, so each is counted again. */
	if (!status && labels->is_part) {
		vec_for_each(sum, &labels->list)
			*sum = (struct label_sum){.raw = sum->raw};
		counter.takes_new = false;
		status = selection_scan(selection, &counter.visitor, error);
	}
	map_free(&counter.indexes);
	vec_sort(&labels->list, by_total);
	return status;
}

void labels_free(struct labels *labels)
{
	vec_for_each(sum, &labels->list)
		free(sum->raw);
	vec_free(&labels->list);
}
