#include "cause/history.h"

#include <string.h>
#include <sys/param.h>

#include "os/clock.h"

/* A request's record can come this long after its end. */
#define LATE_RECORD_NS (3 * NS_PER_S)
/* Older stacks are named at once, while the code that they ran is still there. */
#define UNNAMED_LIFETIME_NS (4 * NS_PER_S)
/* A thread that waits again this soon has only looked at what it waits for. */
#define JOIN_NS (500 * NS_PER_US)
#define MAX_INTERVALS 65536
/* What the series and maps spend on one entry, roughly. */
#define INDEX_BYTES 64

size_t series_from(const struct time_series *series, uint64_t time)
{
	const size_t index = time ? count_starting_by(series, time - 1) : 0;

	return MAX(index, series->first);
}

/* Records come nearly in order, so both of these move few items. */
static void series_add(struct time_series *series, uint64_t start, void *value)
{
	size_t at = series->count;

	vec_push(series, (struct timed_item){0});
	for (; at > series->first && series->items[at - 1].start > start; at--)
		series->items[at] = series->items[at - 1];
	series->items[at] = (struct timed_item){start, value};
}

static void series_remove(struct time_series *series, const void *value)
{
	struct timed_item *first = &series->items[series->first];
	size_t before = 0;

	while (first[before].value != value)
		before++;
	memmove(first + 1, first, before * sizeof(*first));
	/* A search must pass over it, whatever is added later. */
	first->start = 0;
	if (++series->first * 2 < series->count)
		return;
	series->count -= series->first;
	memmove(series->items, first + 1, series->count * sizeof(*first));
	series->first = 0;
	series->capacity = series->count + 1;
	series->items = xrealloc(series->items, series->capacity, sizeof(*first));
}

static void keyed_add(struct map *map, uint64_t key, uint64_t start, void *value)
{
	struct time_series *series = map_get(map, key);

	if (!series)
		map_put(map, key, series = xcalloc(1, sizeof(*series)));
	series_add(series, start, value);
}

static void keyed_remove(struct map *map, uint64_t key, const void *value)
{
	struct time_series *series = map_get(map, key);

	series_remove(series, value);
	if (series->count)
		return;
	vec_free(series);
	free(map_remove(map, key));
}

static const struct time_series *keyed_series(const struct map *map, uint64_t key)
{
	static const struct time_series none;

	return map_get(map, key) ?: &none;
}

/* What came before TIME becomes one gap. */
static void forget_before(struct history *history, uint64_t time)
{
	struct intervals *followed = &history->followed;
	const struct interval *kept = interval_after(followed, time);
	const size_t gone = kept ? (size_t)(kept - followed->items) : followed->count;

	followed->count -= gone;
	if (gone)
		memmove(followed->items, followed->items + gone, followed->count * sizeof(*kept));
	intervals_add(&history->gaps, (struct interval){0, time});
}

static void add_period(struct history *history, enum record_kind kind, struct period period)
{
	struct intervals *to = kind == RECORD_GAP ? &history->gaps : &history->followed;

	if (kind == RECORD_FOLLOWING && to->count) {
		struct interval *last = &to->items[to->count - 1];

		if (last->end == PG_NEVER)
			last->end = MAX(last->start, period.from);
	}
	if (period.until > period.from)
		intervals_add(to, (struct interval){period.from, period.until});
	if (to->count > MAX_INTERVALS)
		forget_before(history, to->items[MAX_INTERVALS / 2].end);
}

const struct thread_history *history_of(const struct history *history, uint32_t tid)
{
	static const struct thread_history none;

	return map_get(&history->threads, tid) ?: &none;
}

static struct thread_history *thread_for(struct history *history, uint32_t tid)
{
	struct thread_history *thread = map_get(&history->threads, tid);

	if (!thread) {
		map_put(&history->threads, tid, thread = xcalloc(1, sizeof(*thread)));
		history->bytes += sizeof(*thread);
	}
	return thread;
}

static void thread_free(struct history *history, struct thread_history *thread)
{
	history->bytes -= sizeof(*thread);
	vec_free(&thread->waits);
	vec_free(&thread->samples);
	vec_free(&thread->wakings);
	vec_free(&thread->marks);
	record_free(thread->wakeup);
	free(thread);
}

const struct time_series *history_marks(const struct history *history, uint64_t token)
{
	return keyed_series(&history->tokens, token);
}

/* 0 unless WAIT is on a lock that can be told from others. */
static uint64_t lock_of(const struct past_wait *wait)
{
	const struct resource *resource = &wait->is.wait.resource;

	if (resource->kind == PG_ON_FUTEX && resource->futex)
		return hash_mix(hash_mix(0, wait->is.thread.pid), resource->futex);
	return resource->kind == PG_ON_FILE_LOCK && resource->name ? hash_text(0, resource->name)
								   : 0;
}

static bool is_release(const struct past_wait *wait)
{
	const struct resource *resource = &wait->is.wait.resource;

	return lock_of(wait) && is_woken_by_target(wait) && !wait->is.unfinished &&
	       !resource->timed_out && !resource->signalled;
}

const struct time_series *history_releases(const struct history *history,
					   const struct past_wait *wait)
{
	return keyed_series(&history->releases, lock_of(wait));
}

static size_t raw_size(const struct record *record)
{
	return record ? record->size + raw_size(record->wake) : 0;
}

static void drop_raw(struct history *history, struct past *past)
{
	history->bytes -= raw_size(past->unnamed);
	history->raw_bytes -= raw_size(past->unnamed);
	record_free(take(past->unnamed));
}

static void name_raw(struct history *history, struct past *past)
{
	struct record *record = past->unnamed;

	if (!record)
		return;
	history->ops->name(history, record);
	if (past->kind == RECORD_THREAD_SAMPLE) {
		container_of(past, struct past_sample, past)->sample.stack =
			take(record->sample.stack);
	} else {
		struct wait *wait = &container_of(past, struct past_wait, past)->is.wait;

		wait->stack = wait->stack ?: take(record->wait.stack);
		wait->waker = record->wait.waker;
		wait->waker_stack = take(record->wait.waker_stack);
	}
	drop_raw(history, past);
}

static uint64_t site_key(const struct thread_wait *wait)
{
	return (uint64_t)wait->thread.tid << 32 | wait->site;
}

void history_name(struct history *history, struct past *past)
{
	name_raw(history, past);
	if (past->kind != RECORD_THREAD_WAIT)
		return;

	struct thread_wait *is = &container_of(past, struct past_wait, past)->is;

	if (is->wait.stack || !is->wait.blocked_ns)
		return;

	const struct time_series *alike = keyed_series(&history->sites, site_key(is));
	struct past_wait *lender =
		series_before(alike, is->wait.start) ?: series_at(alike, alike->first);

	if (!lender)
		return;
	name_raw(history, &lender->past);
	is->wait.stack = lender->is.wait.stack;
	if (is->wait.stack)
		is->wait.stack->references++;
}

/* Makes the newest entry, of SIZE bytes. Each of TEXTS is moved to a copy at its end. */
static void *append(struct history *history, const struct record *record,
		    const struct thread *thread, size_t size, const char **const *texts)
{
	struct thread_history *owner = thread_for(history, thread->tid);
	size_t whole = size;

	for (const char **const *text = texts; *text; text++)
		whole += **text ? strlen(**text) + 1 : 0;

	struct past *past = xcalloc(1, whole);
	char *space = (char *)past + size;

	for (const char **const *text = texts; *text; text++) {
		const char *original = **text;

		if (!original)
			continue;
		**text = space;
		space = stpcpy(space, original) + 1;
	}
	*past = (struct past){.time = record->time,
			      .size = whole + INDEX_BYTES,
			      .tid = thread->tid,
			      .goroutine = record->goroutine,
			      .kind = record->kind};
	*(history->oldest ? &history->newest->newer : &history->oldest) = past;
	history->newest = past;
	history->bytes += past->size;
	owner->thread = *thread;
	owner->entries++;
	/* Any record of a thread shows that its last wait has ended. */
	owner->unfinished = NULL;
	return past;
}

#define TEXTS(...) ((const char **const[]){__VA_ARGS__, NULL})

static bool has_stack(const struct raw_stack *raw)
{
	return raw->runtime_size || raw->kernel_count || raw->user_count || raw->registers;
}

static void hold_raw(struct history *history, struct past *past, struct record *record)
{
	if (!has_stack(&record->raw) && !record->wake && record->kind == RECORD_THREAD_WAIT) {
		record_free(record);
		return;
	}
	past->unnamed = record;
	history->bytes += raw_size(record);
	history->raw_bytes += raw_size(record);
	history->oldest_unnamed = history->oldest_unnamed ?: past;
	if (record->urgent)
		name_raw(history, past);
}

static struct time_series *samples_like(struct thread_history *thread, const struct sample *sample)
{
	return sample->weight ? &thread->samples : &thread->wakings;
}

static struct past_sample *append_sample(struct history *history, const struct record *record)
{
	struct sample sample = record->sample;
	struct past_sample *past = append(history, record, &sample.thread, sizeof(*past),
					  TEXTS(&sample.resource.name, &sample.data_mapping));

	past->sample = sample;
	past->sample.stack = NULL;
	series_add(samples_like(thread_for(history, past->past.tid), &sample), sample.time, past);
	return past;
}

static void add_sample(struct history *history, struct record *record)
{
	/* It stands for the time before the wake-up, which was not spent in making one. */
	if (!record->sample.weight) {
		record->raw.kernel_count = 0;
		record->raw.in_own_interrupt = false;
	}
	hold_raw(history, &append_sample(history, record)->past, record);
}

/* Whether the thread gave up EARLIER only to go on waiting for the same thing in LATER. */
static bool is_resumed_by(const struct past_wait *earlier, const struct past_wait *later)
{
	const struct resource *first = &earlier->is.wait.resource;
	const struct resource *second = &later->is.wait.resource;

	if (later->is.ran_from > resumed_at(earlier) + JOIN_NS ||
	    later->is.wait.start > resumed_at(earlier) + JOIN_NS)
		return false;
	/* The C library's condition variable alternates between two neighbouring words. */
	return first->kind == PG_ON_FUTEX && second->kind == PG_ON_FUTEX &&
	       (first->timed_out || first->signalled) &&
	       MAX(first->futex, second->futex) - MIN(first->futex, second->futex) <=
		       sizeof(uint32_t);
}

static void join_timed_waits(const struct time_series *waits, struct past_wait *woken)
{
	const struct past_wait *later = woken;
	struct past_wait *earlier;

	if (woken->is.wait.resource.timed_out || !woken->is.wait.blocked_ns)
		return;
	for (size_t i = series_from(waits, woken->is.wait.start);
	     (earlier = series_at(waits, --i));) {
		/* It may have been preempted in between. */
		if (!earlier->is.wait.blocked_ns &&
		    later->is.wait.start <= resumed_at(earlier) + JOIN_NS) {
			continue;
		}
		if (!is_resumed_by(earlier, later) || earlier->joined)
			return;
		earlier->joined = woken;
		later = earlier;
	}
}

static void add_wait(struct history *history, struct record *record)
{
	struct thread_wait wait = record->thread_wait;
	struct thread_history *thread = thread_for(history, wait.thread.tid);

	if (thread->wakeup && thread->wakeup->time >= wait.wait.start)
		record->wake = take(thread->wakeup);
	record_free(take(thread->wakeup));

	const char *cgroup = record->wake ? record->wake->wakeup.cgroup : NULL;
	struct past_wait *past =
		append(history, record, &wait.thread, sizeof(*past),
		       TEXTS(&wait.wait.resource.name, &wait.wait.throttled_cgroup, &cgroup));

	past->is = wait;
	past->is.wait.stack = take(record->wait.stack);
	past->is.wait.waker_stack = NULL;
	past->waker_cgroup = cgroup;
	thread->unfinished = wait.unfinished ? past : NULL;
	if (!wait.unfinished) {
		join_timed_waits(&thread->waits, past);
		series_add(&thread->waits, wait.wait.start, past);
	}
	past->lends_stack = wait.site && wait.wait.blocked_ns && has_stack(&record->raw);
	if (past->lends_stack)
		keyed_add(&history->sites, site_key(&wait), wait.wait.start, past);
	if (is_release(past))
		keyed_add(&history->releases, lock_of(past), woken_at(past), past);
	hold_raw(history, &past->past, record);
}

static void add_mark(struct history *history, struct record *record)
{
	struct mark mark = record->mark;
	struct past_mark *past =
		append(history, record, &mark.thread, sizeof(*past), TEXTS(&mark.socket.name));

	past->mark = mark;
	past->token = record->token;
	series_add(&thread_for(history, past->past.tid)->marks, past->past.time, past);
	keyed_add(&history->tokens, past->token, past->past.time, past);
	record_free(record);
}

static void add_wakeup(struct history *history, struct record *record)
{
	struct thread_history *thread = thread_for(history, record->wakeup.tid);

	record_free(thread->wakeup);
	thread->wakeup = record;
}

static void remove_wait(struct history *history, struct thread_history *thread,
			struct past_wait *wait)
{
	if (thread->unfinished == wait)
		thread->unfinished = NULL;
	if (!wait->is.unfinished)
		series_remove(&thread->waits, wait);
	if (wait->lends_stack)
		keyed_remove(&history->sites, site_key(&wait->is), wait);
	if (is_release(wait))
		keyed_remove(&history->releases, lock_of(wait), wait);
	stack_release(wait->is.wait.stack);
	stack_release(wait->is.wait.waker_stack);
}

/* Returns its time. */
static uint64_t remove_oldest(struct history *history)
{
	auto_free struct past *past = history->oldest;
	struct thread_history *thread = thread_for(history, past->tid);

	if (past->kind == RECORD_THREAD_WAIT) {
		remove_wait(history, thread, container_of(past, struct past_wait, past));
	} else if (past->kind == RECORD_MARK) {
		series_remove(&thread->marks, past);
		keyed_remove(&history->tokens, container_of(past, struct past_mark, past)->token,
			     past);
	} else {
		const struct sample *sample = &container_of(past, struct past_sample, past)->sample;

		series_remove(samples_like(thread, sample), past);
		stack_release(sample->stack);
	}
	if (!--thread->entries && !thread->wakeup)
		thread_free(history, map_remove(&history->threads, past->tid));
	drop_raw(history, past);
	history->bytes -= past->size;
	history->oldest = past->newer;
	if (history->oldest_unnamed == past)
		history->oldest_unnamed = past->newer;
	return past->time;
}

static void name_oldest(struct history *history)
{
	name_raw(history, history->oldest_unnamed);
	history->oldest_unnamed = history->oldest_unnamed->newer;
}

static void make_room(struct history *history)
{
	while (history->raw_bytes > history->byte_limit / 2)
		name_oldest(history);

	uint64_t lost_until = 0;

	while (history->bytes > history->byte_limit && history->oldest) {
		const uint64_t time = remove_oldest(history);

		lost_until = MAX(lost_until, time);
	}
	if (lost_until)
		intervals_add(&history->gaps, (struct interval){0, lost_until});
}

void history_add(struct history *history, struct record *record)
{
	switch (record->kind) {
	case RECORD_THREAD_SAMPLE:
		add_sample(history, record);
		break;
	case RECORD_THREAD_WAIT:
		add_wait(history, record);
		break;
	case RECORD_THREAD_WAKE:
		add_wakeup(history, record);
		break;
	case RECORD_MARK:
		add_mark(history, record);
		break;
	default:
		add_period(history, record->kind, record->period);
		record_free(record);
	}
	make_room(history);
}

void history_add_named(struct history *history, const struct sample *sample)
{
	const struct record record = {
		.kind = RECORD_THREAD_SAMPLE, .time = sample->time, .sample = *sample};

	append_sample(history, &record)->sample.stack = sample->stack;
	sample->stack->references++;
	make_room(history);
}

/* A wake-up stays behind if the wait that it ended was lost. */
static void drop_wakeups_before(struct history *history, uint64_t time)
{
	VEC(uint64_t) gone = {0};

	map_for_each(entry, &history->threads) {
		struct thread_history *thread = entry->value;

		if (thread->wakeup && thread->wakeup->time < time)
			record_free(take(thread->wakeup));
		if (!thread->wakeup && !thread->entries)
			vec_push(&gone, entry->key);
	}
	vec_for_each(tid, &gone)
		thread_free(history, map_remove(&history->threads, *tid));
	vec_free(&gone);
}

uint64_t history_tidy(struct history *history, uint64_t open_since, uint64_t now)
{
	const uint64_t settled = now - MIN(now, LATE_RECORD_NS);
	/* Following goes on for as long as a request is late. */
	const struct interval *period = interval_after(&history->followed, settled);
	const uint64_t needed_from = MIN(MIN(open_since, settled), period ? period->start : now);
	uint64_t forgotten_until = 0;

	while (history->oldest && history->oldest->time < needed_from) {
		const uint64_t time = remove_oldest(history);

		forgotten_until = MAX(forgotten_until, time);
	}
	if (forgotten_until)
		forget_before(history, forgotten_until);
	drop_wakeups_before(history, settled);
	while (history->oldest_unnamed &&
	       (!history->oldest_unnamed->unnamed ||
		history->oldest_unnamed->time + UNNAMED_LIFETIME_NS < now))
		name_oldest(history);
	return history->oldest_unnamed ? MIN(history->oldest_unnamed->time, now) : now;
}

void history_free(struct history *history)
{
	while (history->oldest)
		remove_oldest(history);
	drop_wakeups_before(history, PG_NEVER);
	map_free(&history->threads);
	map_free(&history->releases);
	map_free(&history->sites);
	map_free(&history->tokens);
	vec_free(&history->followed);
	vec_free(&history->gaps);
}
