#include "report/common/shares.h"

#include "report/common/probe_overhead.h"

const char *tag_frame(enum share_tag tag)
{
	static const char *const frames[TAG_COUNT] = {
		[TAG_PROBE] = "[probe overhead]", [TAG_THROTTLED] = "[throttled]"};

	return frames[tag];
}

static enum population population_of(const struct selection *selection,
				     const struct report_window *window)
{
	if (window->baseline)
		return POPULATION_BASELINE;
	return is_merged(selection, window) ? POPULATION_MERGED : POPULATION_STILL_OPEN;
}

static struct share share_of(const struct selection *selection, const struct report_window *window,
			     enum thread_state state, uint32_t stack)
{
	const bool known = stack != NO_INDEX && selection->stacks.items[stack].locations.count;

	return (struct share){
		.event = NO_INDEX,
		.population = population_of(selection, window),
		.thread = window->thread,
		.stack = known ? stack : NO_INDEX,
		.state = state,
		.quota = NO_INDEX,
		.resource = NO_INDEX,
		.next = NO_INDEX,
		.data_mapping = NO_INDEX,
	};
}

/* When the window was as old as its rule's --after. */
static int64_t late_from(const struct selection *selection, const struct report_window *window)
{
	return window->start + (int64_t)selection->captures.items[window->capture].after_ns;
}

/* The part of LENGTH nanoseconds from START that lies at or past FROM. */
static double part_past(int64_t start, uint64_t length, int64_t from)
{
	const int64_t end = start + (int64_t)length;

	if (start >= from)
		return 1;
	return end <= from ? 0 : (double)(end - from) / (double)length;
}

static void blame_probe(struct share *share)
{
	share->tag = TAG_PROBE;
	share->reason = REASON_PROBE;
	share->resource = share->next = NO_INDEX;
}

static struct share sample_share(const struct selection *selection,
				 const struct report_window *window,
				 const struct report_sample *sample, enum measure measure)
{
	struct share share = share_of(selection, window, STATE_RUNNING, sample->stack);

	share.measure = measure;
	share.reason =
		share.stack == NO_INDEX
			? REASON_CPU
			: selection->paths.items[stack_path(selection, share.stack)].running_reason;
	share.resource = sample->resource;
	if (share.resource != NO_INDEX)
		share.reason = REASON_MEMORY;
	if (runs_in_probe(selection, window->capture, share.stack))
		blame_probe(&share);
	share.event = sample->event;
	share.thread = sample->thread;
	share.data_mapping = sample->data_mapping;
	share.weight = sample->weight;
	share.count = 1;
	share.late = sample->time >= late_from(selection, window);
	return share;
}

struct share share_of_sample(const struct selection *selection, const struct report_window *window,
			     const struct report_sample *sample)
{
	if (sample->event != selection->captures.items[window->capture].clock)
		return sample_share(selection, window, sample, MEASURE_EVENT);
	if (window->scope == PG_SCOPE_THREAD)
		return sample_share(selection, window, sample, MEASURE_CLOCK);
	return sample_share(selection, window, sample,
			    selection->events.items[sample->event].is_time ? MEASURE_CPU_TIME
									   : MEASURE_EVENT);
}

struct share share_before(const struct selection *selection, const struct report_window *window,
			  const struct report_sample *sample)
{
	return sample_share(selection, window, sample, MEASURE_CPU_TIME);
}

/* Waits explain no more than the window's own time in their state, of which LEFT remains. */
static void emit(struct division *parts, struct share share, uint64_t length, __u64 *left)
{
	share.weight = length < *left ? length : *left;
	*left -= share.weight;
	if (share.weight)
		parts->items[parts->count++] = share;
}

struct division divide_wait(const struct selection *selection, const struct report_window *window,
			    const struct report_wait *wait, struct pg_times *left)
{
	struct division parts = {0};
	const int64_t from = late_from(selection, window);
	struct share share = share_of(selection, window, STATE_BLOCKED, wait->stack);

	share.count = wait->count;
	share.view = window->has_parts ? VIEW_STACKS : VIEW_BOTH;
	share.reason = wait->reason;
	share.next = wait->waker_link;
	share.late = part_past(wait->start, wait->blocked_ns, from);
	if (sleeps_in_probe(selection, window->capture, share.stack))
		blame_probe(&share);
	emit(&parts, share, wait->blocked_ns, &left->blocked);

	share.state = STATE_RUNNABLE;
	share.late = part_past(wait->start + (int64_t)wait->blocked_ns, wait->runnable_ns, from);
	share.tag = TAG_THROTTLED;
	share.quota = wait->quota;
	share.reason = REASON_THROTTLED;
	share.resource =
		wait->throttled_ns ? selection->quotas.items[wait->quota].resource : NO_INDEX;
	share.next = NO_INDEX;
	emit(&parts, share, wait->throttled_ns, &left->runnable);

	share.tag = TAG_NONE;
	share.quota = NO_INDEX;
	share.reason = REASON_PREEMPTED;
	share.resource = NO_INDEX;
	share.next = wait->holder_link;
	emit(&parts, share, wait->runnable_ns - wait->throttled_ns, &left->runnable);
	return parts;
}

/* A path may see a state otherwise than the scheduler's sums do, but not more time than they have.
 */
struct division divide_part(const struct selection *selection, const struct report_window *window,
			    const struct report_part *part, struct pg_times *left)
{
	__u64 *const sources[] = {[STATE_RUNNABLE] = &left->runnable,
				  [STATE_BLOCKED] = &left->blocked,
				  [STATE_UNSAMPLED] = &left->unsampled};
	const struct report_link *link = &part->link;
	struct share share = share_of(selection, window, part->state, link->stack);

	if (part->state == STATE_RUNNING)
		return (struct division){0};
	share.view = VIEW_PATH;
	share.reason = link->reason;
	share.resource = link->resource;
	share.quota = link->quota;
	share.next = link->next;
	share.count = 1;
	if (link->reason == REASON_THROTTLED)
		share.tag = TAG_THROTTLED;
	else if (part->state == STATE_BLOCKED &&
		 sleeps_in_probe(selection, window->capture, share.stack))
		blame_probe(&share);
	for (unsigned int i = 0; i < STATE_COUNT; i++) {
		__u64 *source = sources[(part->state + i) % STATE_COUNT];
		const uint64_t wanted = part->duration_ns - share.weight;

		if (!source)
			continue;
		share.weight += wanted < *source ? wanted : *source;
		*source -= wanted < *source ? wanted : *source;
	}
	return (struct division){share.weight != 0, {share}};
}

struct division divide_rest(const struct selection *selection, const struct report_window *window,
			    struct pg_times left, enum share_view view)
{
	static const enum reason reasons[STATE_COUNT] = {REASON_CPU, REASON_OTHER, REASON_OTHER,
							 REASON_UNSAMPLED};
	struct division parts = {0};

	for (enum thread_state state = 0; state < STATE_COUNT; state++) {
		struct share share = share_of(selection, window, state, NO_INDEX);

		if (state == STATE_RUNNING) {
			share.measure = MEASURE_RUNNING;
			share.event = selection->captures.items[window->capture].clock;
		} else if (window->has_parts) {
			share.view = view;
		}
		share.reason = reasons[state];
		share.late = window->after_ns ? 1
					      : part_past(window->start, window->duration_ns,
							  late_from(selection, window));
		share.weight = time_in_state(&left, state);
		if (share.weight)
			parts.items[parts.count++] = share;
	}
	return parts;
}

static uint64_t pair_of(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static uint64_t key_of(const struct share *share)
{
	const uint32_t kind = share->reason << 20 | share->view << 16 | share->measure << 12 |
			      share->state << 8 | share->tag << 4 | share->population;
	uint64_t key = hash_mix(0, pair_of(kind, share->event));

	key = hash_mix(key, pair_of(share->thread.comm, share->stack));
	key = hash_mix(key, pair_of(share->quota, share->data_mapping));
	return hash_mix(key, pair_of(share->resource, share->next));
}

bool sums_add(struct selection *selection, const struct share *share)
{
	uint64_t index;

	if (numbers_get(&selection->sum_indexes, key_of(share), &index)) {
		struct share *sum = &selection->sums.items[index].share;

		sum->weight += share->weight;
		sum->count += share->count;
		sum->late += share->late * (double)share->weight;
		return false;
	}

	struct share first = *share;

	first.thread = (struct report_thread){.comm = share->thread.comm};
	/* A weight, until sums_settle(). */
	first.late *= (double)share->weight;
	numbers_put(&selection->sum_indexes, key_of(share), selection->sums.count);
	vec_push(&selection->sums, (struct sum){.share = first});
	return true;
}

/* WEIGHT, as a part of WHOLE, of TIME. REMAINDER is carried, so that rounding loses nothing. */
static uint64_t scaled(uint64_t weight, uint64_t whole, uint64_t time, uint64_t *remainder)
{
	const unsigned __int128 exact = (unsigned __int128)weight * time + *remainder;

	if (!whole)
		return 0;
	*remainder = exact % whole;
	return exact / whole;
}

/* The running time that one clock's samples divide. */
struct clock_pool {
	uint64_t running;
	uint64_t weight;
	uint64_t remainder;
};

static uint64_t wall_time_of(const struct share *share, struct clock_pool *pool)
{
	switch (share->measure) {
	case MEASURE_RUNNING:
		return pool->weight ? 0 : share->weight;
	case MEASURE_CLOCK:
		return scaled(share->weight, pool->weight, pool->running, &pool->remainder);
	case MEASURE_EVENT:
		return 0;
	default:
		return share->weight;
	}
}

/* Each population has one for each event, and one for running time that has no clock. */
static struct clock_pool *pool_of(struct clock_pool *pools, const struct share *share)
{
	return &pools[POPULATION_COUNT * (share->event == NO_INDEX ? 0 : share->event + 1) +
		      share->population];
}

void sums_settle(struct selection *selection)
{
	auto_free struct clock_pool *pools =
		xcalloc(POPULATION_COUNT * (selection->events.count + 1), sizeof(*pools));

	vec_for_each(sum, &selection->sums) {
		struct share *share = &sum->share;

		share->late = share->weight ? share->late / (double)share->weight : 0;
		if (share->measure == MEASURE_RUNNING)
			pool_of(pools, share)->running += share->weight;
		else if (share->measure == MEASURE_CLOCK)
			pool_of(pools, share)->weight += share->weight;
	}
	vec_for_each(sum, &selection->sums)
		sum->wall_ns = wall_time_of(&sum->share, pool_of(pools, &sum->share));
}

static uint64_t event_weight(const struct selection *selection, const struct share *share)
{
	return is_sample(share) && share->event == selection->event ? share->weight : 0;
}

uint64_t share_weigh(const struct selection *selection, const struct share *share,
		     uint64_t *remainders)
{
	uint64_t index;

	if (selection->event != NO_INDEX)
		return event_weight(selection, share);
	if (share->measure == MEASURE_TIME)
		return share->weight;
	if (!numbers_get(&selection->sum_indexes, key_of(share), &index))
		return 0;

	const struct sum *sum = &selection->sums.items[index];

	return scaled(share->weight, sum->share.weight, sum->wall_ns, &remainders[index]);
}

bool shares_next(struct share_walk *walk)
{
	const struct selection *selection = walk->selection;

	while (walk->next < selection->sums.count) {
		const struct sum *sum = &selection->sums.items[walk->next++];

		walk->share = sum->share;
		walk->share.weight = selection->event == NO_INDEX
					     ? sum->wall_ns
					     : event_weight(selection, &sum->share);
		if (walk->share.weight && walk->share.population == walk->population &&
		    walk->share.view != (walk->on_path ? VIEW_STACKS : VIEW_PATH))
			return true;
	}
	return false;
}

uint64_t time_with_tag(const struct selection *selection, enum share_tag tag)
{
	uint64_t time = 0;

	vec_for_each(sum, &selection->sums)
		if (in_profile(&sum->share) && sum->share.tag == tag)
			time += sum->wall_ns;
	return time;
}
