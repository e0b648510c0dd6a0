/* How old a window must be to be sampled, and to be kept: as the rule says, or as the loader does.
 */
#pragma once

#include "labels.bpf.h"

static __always_inline struct pg_threshold *threshold_of(const struct pg_window *window)
{
	struct pg_label_slot *slot = label_slot_of(window);

	return slot ? &slot->threshold : &shared.threshold;
}

/* For a window whose label is not known yet. */
static __always_inline __u64 rule_after(void)
{
	return config.auto_threshold ? shared.threshold.after_ns : config.after_ns;
}

static __always_inline __u64 rule_slower_than(void)
{
	return config.auto_threshold ? shared.threshold.slower_than_ns : config.slower_than_ns;
}

static __always_inline __u64 window_after(const struct pg_window *window)
{
	return config.auto_threshold && !window->picked ? threshold_of(window)->after_ns
							: config.after_ns;
}

static __always_inline __u64 window_slower_than(const struct pg_window *window)
{
	return config.auto_threshold && !window->picked ? threshold_of(window)->slower_than_ns
							: config.slower_than_ns;
}

/* The loader may be adding to it. A race takes it below 0, which the loader takes for 0. */
static __always_inline bool take_one(__s64 *count)
{
	return *count > 0 && __sync_fetch_and_add(count, -1) > 0;
}

/* Where the typical window is slow, the loader asks for a few, to be treated as at the start. */
static __always_inline void consider_pick(struct pg_window *window)
{
	if (config.auto_threshold && !window->picked)
		window->picked = take_one(&threshold_of(window)->picks);
}

/* Until the loader knows the median, the fastest window stands in for it: it is no greater. */
static __always_inline void note_fastest(__u64 duration)
{
	if (config.auto_threshold && !shared.threshold.sure_ns && duration < shared.fastest_ns)
		shared.fastest_ns = duration;
}

/* Whether a window that is over its threshold may be kept. */
static __always_inline bool take_place(const struct pg_window *window, __u64 duration)
{
	if (!config.auto_threshold || window->picked)
		return true;

	struct pg_threshold *threshold = threshold_of(window);

	if (!threshold->sure_ns && duration < PG_ALWAYS_SLOW_NS && duration < 2 * shared.fastest_ns)
		return take_one(&shared.early_places);
	return take_one(&threshold->places) ||
	       duration >= (threshold->sure_ns ?: PG_SURE_MEDIANS * shared.fastest_ns);
}
