#include "report/common/shares.h"

#include "base/map.h"

/* Past this many sums, new wakers and holders are told apart by name only. */
#define SUMS_WITH_THREAD_IDS 65536

static struct share share_of(const struct model *model, const struct model_window *window,
			     enum state state, uint32_t stack)
{
	const bool known = stack != MODEL_NONE && model->stacks.items[stack].locations.count;

	return (struct share){
		.event = MODEL_NONE,
		.baseline = window->baseline,
		.thread = window->thread,
		.stack = known ? stack : MODEL_NONE,
		.state = state,
		.quota = MODEL_NONE,
		.other = NO_THREAD,
		.data_mapping = MODEL_NONE,
	};
}

/* When the window was as old as its rule's --after. */
static int64_t late_from(const struct model *model, const struct model_window *window)
{
	return window->start + (int64_t)model->captures.items[window->capture].after_ns;
}

/* The part of LENGTH nanoseconds from START that lies at or past FROM. */
static double part_past(int64_t start, uint64_t length, int64_t from)
{
	const int64_t end = start + (int64_t)length;

	return start >= from ? 1 : end <= from ? 0 : (double)(end - from) / (double)length;
}

struct share share_of_sample(const struct model *model, const struct model_window *window,
			     const struct model_sample *sample)
{
	struct share share = share_of(model, window, STATE_RUNNING, sample->stack);

	if (sample->event != model->captures.items[window->capture].clock)
		share.measure = MEASURE_EVENT;
	else if (window->scope == PG_SCOPE_THREAD)
		share.measure = MEASURE_CLOCK;
	else
		share.measure = model->events.items[sample->event].is_time ? MEASURE_CPU_TIME
									   : MEASURE_EVENT;
	if (runs_in_probe(model, window->capture, share.stack))
		share.reason = REASON_PROBE;
	share.event = sample->event;
	share.thread = sample->thread;
	share.data_mapping = sample->data_mapping;
	share.weight = sample->weight;
	share.count = 1;
	share.late = sample->time >= late_from(model, window);
	return share;
}

void divide_window(struct divider *divider, const struct model_window *window)
{
	divider->window = window;
	divider->left = window->times;
}

/* Waits explain no more than the window's own time in their state, of which LEFT remains. */
static void emit(const struct divider *divider, struct share share, uint64_t length, __u64 *left)
{
	share.weight = length < *left ? length : *left;
	*left -= share.weight;
	if (share.weight)
		divider->visitor->visit(divider->visitor, &share);
}

void divide_wait(struct divider *divider, const struct model_wait *wait)
{
	const struct model *model = divider->model;
	const struct model_window *window = divider->window;
	const int64_t from = late_from(model, window);
	struct share share = share_of(model, window, STATE_BLOCKED, wait->stack);

	share.count = wait->count;
	share.other = wait->waker;
	share.late = part_past(wait->start, wait->blocked_ns, from);
	if (sleeps_in_probe(model, window->capture, share.stack))
		share.reason = REASON_PROBE;
	emit(divider, share, wait->blocked_ns, &divider->left.blocked);

	share.state = STATE_RUNNABLE;
	share.late = part_past(wait->start + (int64_t)wait->blocked_ns, wait->runnable_ns, from);
	share.reason = REASON_THROTTLED;
	share.quota = wait->quota;
	share.other = NO_THREAD;
	emit(divider, share, wait->throttled_ns, &divider->left.runnable);

	share.reason = REASON_STACK;
	share.quota = MODEL_NONE;
	share.other = wait->holder;
	emit(divider, share, wait->runnable_ns - wait->throttled_ns, &divider->left.runnable);
}

void divide_rest(struct divider *divider)
{
	const struct model *model = divider->model;
	const struct model_window *window = divider->window;
	__u64 *const left[STATE_COUNT] = {&divider->left.running, &divider->left.runnable,
					  &divider->left.blocked, &divider->left.unsampled};

	for (enum state state = 0; state < STATE_COUNT; state++) {
		struct share share = share_of(model, window, state, MODEL_NONE);

		if (state == STATE_RUNNING) {
			share.measure = MEASURE_RUNNING;
			share.event = model->captures.items[window->capture].clock;
		}
		share.late = window->after_ns ? 1
					      : part_past(window->start, window->duration_ns,
							  late_from(model, window));
		emit(divider, share, *left[state], left[state]);
	}
}

static uint64_t pair_of(uint32_t high, uint32_t low)
{
	return (uint64_t)high << 32 | low;
}

static uint64_t key_of(const struct share *share)
{
	const uint32_t kind =
		share->measure << 12 | share->state << 8 | share->reason << 4 | share->baseline;
	uint64_t key = hash_mix(0, pair_of(kind, share->event));

	key = hash_mix(key, pair_of(share->thread.comm, share->stack));
	key = hash_mix(key, pair_of(share->quota, share->data_mapping));
	return hash_mix(key, pair_of(share->other.comm, share->other.tid));
}

bool sums_add(struct model *model, const struct share *share)
{
	uint64_t index;

	if (numbers_get(&model->sum_indexes, key_of(share), &index)) {
		struct share *sum = &model->sums.items[index].share;

		sum->weight += share->weight;
		sum->count += share->count;
		sum->late += share->late * (double)share->weight;
		return false;
	}

	struct share first = *share;

	if (share->other.tid && model->sums.count >= SUMS_WITH_THREAD_IDS) {
		first.other = (struct model_thread){.comm = share->other.comm};
		return sums_add(model, &first);
	}
	first.thread = (struct model_thread){.comm = share->thread.comm};
	/* A weight, until sums_settle(). */
	first.late *= (double)share->weight;
	numbers_put(&model->sum_indexes, key_of(share), model->sums.count);
	vec_push(&model->sums, (struct sum){.share = first});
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
struct pool {
	uint64_t running;
	uint64_t weight;
	uint64_t remainder;
};

static uint64_t wall_time_of(const struct share *share, struct pool *pool)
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
static struct pool *pool_of(struct pool *pools, const struct share *share)
{
	return &pools[2 * (share->event == MODEL_NONE ? 0 : share->event + 1) + share->baseline];
}

void sums_settle(struct model *model)
{
	auto_free struct pool *pools = xcalloc(2 * (model->events.count + 1), sizeof(*pools));

	vec_for_each(sum, &model->sums) {
		struct share *share = &sum->share;

		share->late = share->weight ? share->late / (double)share->weight : 0;
		if (share->measure == MEASURE_RUNNING)
			pool_of(pools, share)->running += share->weight;
		else if (share->measure == MEASURE_CLOCK)
			pool_of(pools, share)->weight += share->weight;
	}
	vec_for_each(sum, &model->sums)
		sum->wall_ns = wall_time_of(&sum->share, pool_of(pools, &sum->share));
}

static uint64_t event_weight(const struct model *model, const struct share *share)
{
	return is_sample(share) && share->event == model->event ? share->weight : 0;
}

/* REMAINDERS has an element for each sum. */
static uint64_t weigh(const struct model *model, const struct share *share, uint64_t *remainders)
{
	uint64_t index;

	if (model->event != MODEL_NONE)
		return event_weight(model, share);
	if (share->measure == MEASURE_TIME)
		return share->weight;
	if (!numbers_get(&model->sum_indexes, key_of(share), &index))
		return 0;

	const struct sum *sum = &model->sums.items[index];

	return scaled(share->weight, sum->share.weight, sum->wall_ns, &remainders[index]);
}

struct rereader {
	struct row_visitor rows;
	struct share_visitor shares;
	struct divider divider;
	struct share_reader *reader;
	const struct model_wait *wait; /* being divided, or NULL */
	uint64_t *remainders;
};

static void pass_on(struct rereader *rereader, const struct model_window *window,
		    struct share share, int64_t start)
{
	share.weight = weigh(rereader->divider.model, &share, rereader->remainders);
	if (share.weight)
		rereader->reader->visit(rereader->reader, window, &share, start);
}

static void reread_share(struct share_visitor *visitor, const struct share *share)
{
	struct rereader *rereader = container_of(visitor, struct rereader, shares);
	const struct model_window *window = rereader->divider.window;
	const struct model_wait *wait = rereader->wait;
	int64_t start = wait ? wait->start : window->start;

	if (wait && share->state == STATE_RUNNABLE)
		start += (int64_t)wait->blocked_ns;
	if (wait && share->state == STATE_RUNNABLE && share->reason != REASON_THROTTLED)
		start += (int64_t)wait->throttled_ns;
	if (model_merges(rereader->divider.model, window))
		pass_on(rereader, window, *share, start);
}

static void reread_window(struct row_visitor *visitor, const struct model_window *window)
{
	divide_window(&container_of(visitor, struct rereader, rows)->divider, window);
}

static void reread_wait(struct row_visitor *visitor, const struct model_window *window,
			const struct model_wait *wait)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);

	(void)window;
	rereader->wait = wait;
	divide_wait(&rereader->divider, wait);
	rereader->wait = NULL;
}

static void reread_rest(struct row_visitor *visitor, const struct model_window *window)
{
	(void)window;
	divide_rest(&container_of(visitor, struct rereader, rows)->divider);
}

static void reread_sample(struct row_visitor *visitor, const struct model_window *window,
			  const struct model_sample *sample)
{
	struct rereader *rereader = container_of(visitor, struct rereader, rows);
	const struct model *model = rereader->divider.model;

	if (!model_merges(model, window))
		return;
	if (rereader->reader->sample)
		rereader->reader->sample(rereader->reader, window, sample);
	else
		pass_on(rereader, window, share_of_sample(model, window, sample), sample->time);
}

int shares_read(const struct model *model, struct share_reader *reader, struct error *error)
{
	auto_free uint64_t *remainders = xcalloc(model->sums.count, sizeof(*remainders));
	struct rereader rereader = {
		.rows = {reread_window, reread_wait, reread_rest, reread_sample},
		.shares = {reread_share},
		.divider = {.model = model, .visitor = &rereader.shares},
		.reader = reader,
		.remainders = remainders,
	};

	return model_scan(model, &rereader.rows, error);
}

void shares_walk(const struct model *model, enum population population,
		 struct share_visitor *visitor)
{
	vec_for_each(sum, &model->sums) {
		struct share share = sum->share;

		share.weight =
			model->event == MODEL_NONE ? sum->wall_ns : event_weight(model, &share);
		if (share.weight && share.baseline == (population == POPULATION_BASELINE))
			visitor->visit(visitor, &share);
	}
}

uint64_t time_for_reason(const struct model *model, enum reason reason)
{
	uint64_t time = 0;

	vec_for_each(sum, &model->sums)
		if (!sum->share.baseline && sum->share.reason == reason)
			time += sum->wall_ns;
	return time;
}
