#include "report/common/baseline.h"

#include "base/map.h"
#include "base/vec.h"
#include "report/common/shares.h"

const char *state_name(enum state state)
{
	static const char *const names[STATE_COUNT] = {"running", "runnable", "blocked",
						       "unsampled"};

	return names[state];
}

const char *reason_frame(enum reason reason)
{
	static const char *const frames[REASON_COUNT] = {
		[REASON_PROBE] = "[probe overhead]", [REASON_THROTTLED] = "[throttled]"};

	return frames[reason];
}

struct merger {
	struct share_visitor visitor;
	const struct model *model;
	struct profile profile;
	struct map slices;
};

static uint64_t key_of(uint32_t comm, uint32_t path, enum state state)
{
	return ((uint64_t)comm * STATE_COUNT + state) << 32 | path;
}

static void merge_share(struct share_visitor *visitor, const struct share *share)
{
	struct merger *merger = container_of(visitor, struct merger, visitor);
	const struct slice slice = {share->thread.comm, share_path(merger->model, share),
				    share->state, share->reason, 0};
	const uint64_t key =
		hash_mix(hash_mix(0, key_of(slice.comm, slice.path, slice.state)), slice.reason);
	uint64_t index;

	if (!numbers_get(&merger->slices, key, &index)) {
		index = merger->profile.slices.count;
		numbers_put(&merger->slices, key, index);
		vec_push(&merger->profile.slices, slice);
	}
	merger->profile.slices.items[index].weight += share->weight;
}

static int compare_slices(const void *left, const void *right)
{
	const struct slice *a = left;
	const struct slice *b = right;

	return order(b->weight, a->weight)
		       ?: order(key_of(a->comm, a->path, a->state),
				key_of(b->comm, b->path, b->state)) ?: order(a->reason, b->reason);
}

struct profile profile_merged(const struct model *model)
{
	struct merger merger = {.visitor.visit = merge_share, .model = model};

	shares_walk(model, POPULATION_MERGED, &merger.visitor);
	map_free(&merger.slices);
	vec_sort(&merger.profile.slices, compare_slices);
	return merger.profile;
}

void profile_free(struct profile *profile)
{
	vec_free(&profile->slices);
}

struct comparer {
	struct share_visitor visitor;
	const struct model *model;
	struct difference difference;
	struct map contrasts;
};

static void compare_share(struct share_visitor *visitor, const struct share *share)
{
	struct comparer *comparer = container_of(visitor, struct comparer, visitor);
	struct difference *difference = &comparer->difference;
	const uint32_t path = share_path(comparer->model, share);
	const uint64_t key =
		hash_mix(hash_mix(0, key_of(share->reason, path, share->state)), share->quota);
	uint64_t index;

	if (share->state == STATE_UNSAMPLED)
		return;
	if (!numbers_get(&comparer->contrasts, key, &index)) {
		index = difference->contrasts.count;
		numbers_put(&comparer->contrasts, key, index);
		vec_push(&difference->contrasts, (struct contrast){.path = path,
								   .state = share->state,
								   .reason = share->reason,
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
		       ?: order(key_of(0, a->path, a->state), key_of(0, b->path, b->state));
}

struct difference difference_of(const struct model *model)
{
	struct comparer comparer = {.visitor.visit = compare_share, .model = model};
	struct difference *difference = &comparer.difference;

	difference->slow_windows = model->totals.merged;
	difference->typical_windows = model->totals.typical;
	if (!difference->typical_windows)
		return *difference;
	difference->typical_ns = model->totals.typical_ns / difference->typical_windows;
	shares_walk(model, POPULATION_MERGED, &comparer.visitor);
	shares_walk(model, POPULATION_BASELINE, &comparer.visitor);
	map_free(&comparer.contrasts);
	vec_sort(&difference->contrasts, compare_contrasts);
	return *difference;
}

void difference_free(struct difference *difference)
{
	vec_free(&difference->contrasts);
}
