#include "report/common/baseline.h"

static uint64_t key_of(const struct contrast *contrast)
{
	const uint32_t fields[] = {contrast->path, contrast->share.state, contrast->share.reason,
				   contrast->share.quota};

	return hash_bytes(0, fields, sizeof(fields));
}

static void add_share(struct difference *difference, struct map *indexes, uint32_t path,
		      const struct share *share)
{
	struct contrast first = {.path = path, .share = *share};
	const uint64_t key = key_of(&first);
	uint64_t index;

	if (share->state == STATE_UNSAMPLED)
		return;
	if (!difference->contrasts.count || !numbers_get(indexes, key, &index)) {
		index = difference->contrasts.count;
		numbers_put(indexes, key, index);
		first.share.next = NO_INDEX;
		vec_push(&difference->contrasts, first);
	}

	struct contrast *contrast = &difference->contrasts.items[index];
	const double late = share->late * (double)share->weight;

	if (share->population == POPULATION_BASELINE) {
		contrast->typical += late / (double)difference->typical_windows;
		contrast->early +=
			((double)share->weight - late) / (double)difference->typical_windows;
	} else {
		contrast->slow += late / (double)difference->slow_windows;
	}
}

static int compare_contrasts(const void *left, const void *right)
{
	const struct contrast *a = left;
	const struct contrast *b = right;

	return order(b->slow - b->typical, a->slow - a->typical) ?: order(key_of(a), key_of(b));
}

struct difference difference_of(const struct selection *selection)
{
	struct difference difference = {.slow_windows = selection->totals.merged,
					.typical_windows = selection->totals.typical};
	struct map indexes = {0};

	if (!difference.typical_windows)
		return difference;
	difference.typical_ns = selection->totals.typical_ns / difference.typical_windows;
	for (enum population kind = POPULATION_MERGED; kind <= POPULATION_BASELINE; kind++)
		for (struct share_walk walk = {.selection = selection, .population = kind};
		     shares_next(&walk);)
			add_share(&difference, &indexes, stack_path(selection, walk.share.stack),
				  &walk.share);
	map_free(&indexes);
	vec_sort(&difference.contrasts, compare_contrasts);
	return difference;
}

void difference_free(struct difference *difference)
{
	vec_free(&difference->contrasts);
}
