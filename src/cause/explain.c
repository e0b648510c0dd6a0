#include "cause/explain.h"

#include <sys/param.h>

#include "cause/serving.h"

/* Takes up to NS from what is LEFT of a state's time. */
static uint64_t spend(__u64 *left, uint64_t ns)
{
	ns = MIN(ns, *left);
	*left -= ns;
	return ns;
}

static void add_own(struct walk *walk, const struct window *window, enum thread_state state,
		    enum reason reason, uint64_t ns)
{
	walk_add(walk, state, (struct path_link){.thread = window->thread, .reason = reason}, ns);
}

/* The thread was on a CPU up to TIME, as far as its LEFT times allow. */
static void run_until(struct walk *walk, const struct window *window, struct pg_times *left,
		      uint64_t time)
{
	add_own(walk, window, STATE_UNSAMPLED, REASON_UNSAMPLED,
		spend(&left->unsampled, time - MIN(time, walk->end)));
	add_own(walk, window, STATE_RUNNING, REASON_CPU,
		spend(&left->running, time - MIN(time, walk->end)));
}

/* The history's record of WAIT, which knows more about its waker; or NULL. */
static struct past_wait *twin_of(const struct history *history, uint32_t tid,
				 const struct wait *wait)
{
	const struct thread_history *thread = history_of(history, tid);
	const uint64_t middle = wait->start + (wait->blocked_ns + wait->runnable_ns) / 2;
	struct past_wait *twin = series_before(&thread->waits, middle);

	if (wait->count > 1)
		return NULL;
	if (thread->unfinished && thread->unfinished->is.wait.start < middle)
		return thread->unfinished;
	return twin && resumed_at(twin) > middle ? twin : NULL;
}

static void add_own_wait(struct walk *walk, const struct window *window, struct pg_times *left,
			 const struct wait *wait)
{
	struct past_wait *twin = twin_of(walk->history, window->thread.tid, wait);
	struct past_wait own = {.is = {.wait = *wait, .thread = window->thread}};
	const uint64_t blocked = spend(&left->blocked, wait->blocked_ns);
	const uint64_t runnable = spend(&left->runnable, wait->runnable_ns);

	if (twin) {
		history_name(walk->history, &twin->past);
		own = (struct past_wait){
			.is = twin->is, .waker_cgroup = twin->waker_cgroup, .joined = twin->joined};
		own.is.unfinished = false;
		own.is.wait = *wait;
		own.is.wait.stack = wait->stack ?: twin->is.wait.stack;
		own.is.wait.resource = twin->is.wait.resource;
		own.is.wait.waker = twin->is.wait.waker.comm[0] ? twin->is.wait.waker : wait->waker;
		own.is.wait.waker_stack = wait->waker_stack ?: twin->is.wait.waker_stack;
	} else if (wait->count > 1) {
		/* Its waker and its holder are only those of the last. */
		own.is.by_interrupt = true;
		own.is.wait.holder = (struct thread){0};
	} else {
		own.is.waker_in_target = wait->waker.pid == window->thread.pid ||
					 history_of(walk->history, wait->waker.tid)->entries;
	}
	own.is.wait.blocked_ns = blocked;
	own.is.wait.runnable_ns = runnable;
	/* The others that it stands for came earlier. */
	run_until(walk, window, left,
		  wait->start - (wait->count > 1 ? MIN(wait->start, blocked + runnable) : 0));
	walk_wait(walk, &own, wait->start, wait->start + blocked + runnable);
}

/* The kernel's account of the four states stands: the path only divides each. */
struct explanation explain_thread_window(struct history *history, const struct window *window,
					 const struct record *waits)
{
	struct explanation result = {0};
	struct walk walk = walk_begin(history, window, &result.path);
	struct pg_times left = window->times;

	for (const struct record *record = waits; record; record = record->next)
		add_own_wait(&walk, window, &left, &record->wait);
	run_until(&walk, window, &left, PG_NEVER);
	add_own(&walk, window, STATE_BLOCKED, REASON_OTHER, left.blocked);
	add_own(&walk, window, STATE_RUNNABLE,
		window->lost_samples ? REASON_OTHER : REASON_PREEMPTED, left.runnable);
	walk_end(&walk);
	return result;
}

static void collect_samples(struct explanation *result, struct history *history, uint32_t tid,
			    uint64_t from, uint64_t until)
{
	const struct time_series *samples = &history_of(history, tid)->samples;
	struct past_sample *sample;

	for (size_t i = series_from(samples, from);
	     (sample = series_at(samples, i++)) && sample->sample.time < until;) {
		history_name(history, &sample->past);
		vec_push(&result->samples, &sample->sample);
	}
}

static struct wait clip(const struct past_wait *past, uint64_t from, uint64_t until)
{
	const uint64_t woken = MAX(from, MIN(woken_at(past), until));
	struct wait wait = past->is.wait;

	wait.start = from;
	wait.blocked_ns = woken - from;
	wait.runnable_ns = until - woken;
	wait.throttled_ns = MIN(wait.throttled_ns, wait.runnable_ns);
	/* Without its stack, the interrupt has no name. */
	if ((past->is.by_interrupt && wait.waker.pid) || !wait.blocked_ns)
		wait.waker = (struct thread){0};
	return wait;
}

static void collect_unsent(struct explanation *result, const struct stretch *stretch, uint64_t from)
{
	const struct unsent_waits unsent = unsent_in(stretch, from);

	if (unsent.blocked_ns || unsent.runnable_ns)
		vec_push(&result->waits,
			 (struct request_wait){
				 .wait = {.start = from,
					  .blocked_ns = unsent.blocked_ns,
					  .runnable_ns = unsent.runnable_ns,
					  .count = MAX(unsent.count, 2),
					  .stack = unsent.alike ? stretch->wait->is.wait.stack
								: NULL}});
}

/* The walk has been through SPAN, and has named its waits. */
static void collect_work(struct explanation *result, struct history *history,
			 const struct service_span *span)
{
	for (uint64_t from = span->start; from < span->end;) {
		const struct stretch stretch = stretch_at(history, &span->who, from, span->end);

		if (stretch.kind == STRETCH_RUNNING) {
			collect_samples(result, history, span->who.thread.tid, from, stretch.until);
			collect_unsent(result, &stretch, from);
		} else if (stretch.kind == STRETCH_WAITING) {
			vec_push(&result->waits,
				 (struct request_wait){
					 .wait = clip(stretch.wait, from, stretch.until)});
		}
		from = stretch.until;
	}
}

static void add_waiting(struct explanation *result, struct walk *walk,
			const struct service_span *span)
{
	const struct path_link link = {
		.thread = span->who.thread,
		.reason = span->reason,
		.resource = span->resource && *span->resource ? span->resource : NULL,
		.stack = span->stack};
	const struct witness *root = span->behind.thread.tid ? &span->behind : &span->who;
	const uint64_t ns = span->end - span->start;
	const bool is_ready = span->reason == REASON_PREEMPTED;

	if (span->root.thread.tid)
		walk_add_rooted(walk, link, span->root, ns);
	else
		walk_behind(walk, link, span->busy ? root : &(struct witness){0}, span->start,
			    span->end);
	vec_push(&result->waits, (struct request_wait){{.start = span->start,
							.blocked_ns = is_ready ? 0 : ns,
							.runnable_ns = is_ready ? ns : 0,
							.count = 1,
							.stack = span->stack},
						       span->stack ? REASON_OTHER : span->reason});
}

struct explanation explain_request(struct history *history, const struct window *window,
				   uint64_t token)
{
	struct explanation result = {0};
	struct walk walk = walk_begin(history, window, &result.path);
	struct service service = service_of(history, window, token);
	uint64_t by_state[STATE_COUNT] = {0};

	walk.is_goroutines = window->goroutine;
	vec_for_each(span, &service.spans) {
		if (span->worked) {
			walk_thread(&walk, &span->who, span->start, span->end);
			collect_work(&result, history, span);
		} else {
			add_waiting(&result, &walk, span);
		}
	}
	vec_free(&service.spans);
	walk_end(&walk);
	vec_for_each(part, &result.path.parts)
		by_state[part->state] += part->duration_ns;
	result.times = (struct pg_times){by_state[STATE_RUNNING], by_state[STATE_RUNNABLE],
					 by_state[STATE_BLOCKED], by_state[STATE_UNSAMPLED]};
	result.lost_samples = intervals_cover(&history->gaps, window->start, walk.end) != 0;
	return result;
}

void explanation_free(struct explanation *explanation)
{
	critical_path_free(&explanation->path);
	vec_free(&explanation->samples);
	vec_free(&explanation->waits);
}
