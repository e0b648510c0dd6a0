#include "report/common/baseline.h"

static uint64_t key_of(uint32_t path, enum thread_state state)
{
	return (uint64_t)state << 32 | path;
}

static void add_share(struct difference *difference, struct map *indexes, uint32_t path,
		      const struct share *share)
{
	const uint64_t key = hash_mix(hash_mix(0, key_of(path, share->state)),
				      (uint64_t)share->tag << 32 | share->quota);
	uint64_t index;

	if (share->state == STATE_UNSAMPLED)
		return;
	if (!difference->contrasts.count || !numbers_get(indexes, key, &index)) {
		index = difference->contrasts.count;
		numbers_put(indexes, key, index);
		vec_push(&difference->contrasts, (struct contrast){.path = path,
								   .state = share->state,
								   .tag = share->tag,
								   .quota = share->quota});
	}

	struct contrast *contrast = &difference->contrasts.items[index];
	const double late = share->late * (double)share->weight;

	if (share->baseline) {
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

	return order(b->slow - b->typical, a->slow - a->typical)
		       ?: order(key_of(a->path, a->state), key_of(b->path, b->state));
}

struct difference difference_of(const struct selection *selection)
{
	struct difference difference = {.slow_windows = selection->totals.merged,
					.typical_windows = selection->totals.typical};
	struct map indexes = {0};

	if (!difference.typical_windows)
		return difference;
	difference.typical_ns = selection->totals.typical_ns / difference.typical_windows;
	for (int baseline = 0; baseline <= 1; baseline++)
		for (struct share_walk walk = {.selection = selection, .baseline = baseline};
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
