#include "cause/timeline.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "os/clock.h"

/* Two readings of one switch, by different clocks, differ by less than this. */
#define SWITCH_SLACK_NS (50 * NS_PER_US)

/* How many waits on either side of a moment are looked at. */
#define NEARBY_WAITS 32

#define PREFIXES(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_gap(const struct history *history, uint64_t from, uint64_t until)
{
	const struct interval *gap = interval_after(&history->gaps, from);

	return gap && gap->start < until;
}

/* Nothing tells what the thread did from SINCE to UNTIL. */
static struct stretch untold(const struct history *history, uint64_t from, uint64_t until)
{
	const struct interval *period = interval_after(&history->followed, from);
	const struct interval *gap = interval_after(&history->gaps, from);

	if (period && period->start <= from)
		return (struct stretch){.kind = STRETCH_LOST, .until = MIN(period->end, until)};
	if (gap && gap->start <= from)
		return (struct stretch){.kind = STRETCH_LOST, .until = MIN(gap->end, until)};
	until = period ? MIN(period->start, until) : until;
	return (struct stretch){.kind = STRETCH_UNFOLLOWED,
				.until = gap ? MIN(gap->start, until) : until};
}

/* With no switch-in to go by, a thread ran if a wait of its would have left a record. */
static uint64_t silent_since(const struct history *history, uint64_t from, uint64_t until)
{
	const struct interval *period = interval_after(&history->followed, from);
	uint64_t since = period ? period->start : PG_NEVER;

	for (; since < until && has_gap(history, MAX(since, from), until);)
		since = interval_after(&history->gaps, MAX(since, from))->end;
	return since;
}

struct stretch stretch_at(const struct history *history, const struct witness *witness,
			  uint64_t from, uint64_t until)
{
	const struct thread_history *thread = history_of(history, witness->thread.tid);
	const size_t index = series_from(&thread->waits, from + 1);
	struct past_wait *before = series_at(&thread->waits, index - 1);
	struct past_wait *next = series_at(&thread->waits, index) ?: thread->unfinished;

	if (next && next->is.wait.start <= from)
		before = next;
	if (before && resumed_at(before) > from)
		return (struct stretch){.kind = STRETCH_WAITING,
					.until = MIN(resumed_at(before), until),
					.wait = before};

	struct interval run = {next ? next->is.ran_from : 0, next ? next->is.wait.start : PG_NEVER};
	const uint64_t resumed = before ? resumed_at(before) : 0;

	until = MIN(until, run.end);
	if (witness->ran_from && witness->ran_from < run.end &&
	    (!run.start || witness->ran_from < run.start))
		run.start = witness->ran_from;
	if (!run.start) {
		const struct interval *period = interval_after(&history->followed, from);

		run.start = silent_since(history, from, until);
		run.end = period ? MIN(run.end, period->end) : run.end;
	}
	if (run.start <= resumed + SWITCH_SLACK_NS)
		run.start = resumed;
	if (run.start > from)
		return untold(history, from, MIN(run.start, until));

	const struct interval *gap = interval_after(&history->gaps, from);

	until = MIN(until, run.end);
	if (gap && gap->start <= from)
		return (struct stretch){.kind = STRETCH_LOST, .until = MIN(gap->end, until)};
	return (struct stretch){STRETCH_RUNNING, gap ? MIN(gap->start, until) : until, next, run};
}

/* The first sample of a clock from INDEX on, in steps of STEP, that lies WITHIN. */
static struct past_sample *clock_sample(const struct history *history,
					const struct time_series *samples, size_t index,
					size_t step, struct interval within)
{
	for (struct past_sample *at;
	     (at = series_at(samples, index)) && at->sample.time >= within.start &&
	     at->sample.time <= within.end;
	     index += step)
		if (history->clocks >> at->sample.event & 1)
			return at;
	return NULL;
}

const struct sample *sample_near(struct history *history, uint32_t tid, uint64_t time,
				 struct interval within)
{
	const struct time_series *samples = &history_of(history, tid)->samples;
	const size_t index = series_from(samples, time);

	if (!history->clocks)
		return NULL;

	struct past_sample *before = clock_sample(history, samples, index - 1, -1UL, within);
	struct past_sample *after = clock_sample(history, samples, index, 1, within);
	struct past_sample *nearest =
		!after || (before && time - before->sample.time < after->sample.time - time)
			? before
			: after;

	if (!nearest)
		return NULL;
	history_name(history, &nearest->past);
	return &nearest->sample;
}

const struct sample *waking_after(struct history *history, uint32_t tid, uint64_t time,
				  uint64_t until)
{
	const struct time_series *wakings = &history_of(history, tid)->wakings;
	struct past_sample *next = series_at(wakings, series_from(wakings, time));

	if (!next || next->sample.time > until + SWITCH_SLACK_NS)
		return NULL;
	history_name(history, &next->past);
	return &next->sample;
}

/* Whether the thread went from EARLIER to LATER, which may be NULL, without an unrecorded sleep. */
static bool follows(const struct past_wait *earlier, const struct past_wait *later)
{
	return !later || (later->is.ran_from <= resumed_at(earlier) + SWITCH_SLACK_NS &&
			  !later->is.unsent.blocked_ns);
}

struct interval awake_around(const struct history *history, uint32_t tid, uint64_t time)
{
	const struct time_series *waits = &history_of(history, tid)->waits;
	const size_t index = series_from(waits, time + 1);
	struct interval awake = {0, PG_NEVER};
	const struct past_wait *wait;

	for (size_t i = index; !awake.start; i--) {
		const struct past_wait *later = series_at(waits, i);

		wait = series_at(waits, i - 1);
		if (!wait || !follows(wait, later)) {
			awake.start = later ? later->is.ran_from : 0;
			break;
		}
		if (wait->is.wait.blocked_ns || index - i > NEARBY_WAITS)
			awake.start = woken_at(wait);
	}
	for (size_t i = index; awake.end == PG_NEVER && (wait = series_at(waits, i)); i++)
		if (wait->is.wait.blocked_ns || i - index > NEARBY_WAITS ||
		    !follows(wait, series_at(waits, i + 1)))
			awake.end = wait->is.wait.start;
	return awake;
}

struct stack *preemption_near(struct history *history, uint32_t tid, uint64_t time,
			      struct interval within)
{
	const struct time_series *waits = &history_of(history, tid)->waits;
	const size_t index = series_from(waits, time);

	for (size_t step = 0; step < 2UL * NEARBY_WAITS; step++) {
		struct past_wait *wait =
			series_at(waits, step % 2 ? index - 1 - step / 2 : index + step / 2);

		if (!wait || wait->is.wait.blocked_ns || wait->is.wait.start < within.start ||
		    wait->is.wait.start > within.end)
			continue;
		history_name(history, &wait->past);
		if (wait->is.wait.stack)
			return wait->is.wait.stack;
	}
	return NULL;
}

static enum reason reason_by_stacks(const struct thread_wait *is)
{
	const char *own[MAX_KERNEL_FRAMES];
	const char *waker[MAX_KERNEL_FRAMES];

	return reason_of_blocking(kernel_frames_of(is->wait.stack, own),
				  kernel_frames_of(is->wait.waker_stack, waker),
				  is->wait.waker.pid ? NULL : is->wait.waker.comm);
}

static enum reason find_reason(struct history *history, const struct past_wait *wait)
{
	static const enum reason by_kind[] = {
		[PG_ON_FUTEX] = REASON_LOCK,	[PG_ON_FILE_LOCK] = REASON_LOCK,
		[PG_ON_LATCH] = REASON_LOCK,	[PG_ON_PEER] = REASON_PEER,
		[PG_ON_CLIENT] = REASON_CLIENT, [PG_ON_LISTENER] = REASON_CLIENT,
		[PG_ON_DISK] = REASON_DISK,	[PG_ON_MEMORY] = REASON_MEMORY,
		[PG_ON_TIMER] = REASON_SLEEP,	[PG_ON_PIPE] = REASON_PIPE,
		[PG_ON_CHILD] = REASON_CHILD,	[PG_ON_STOP] = REASON_STOPPED,
	};
	const struct resource *resource = &wait->is.wait.resource;
	const enum reason runtimes = history->ops->runtime_reason(history, &wait->is);
	const enum reason known =
		resource->kind < ARRAY_SIZE(by_kind) ? by_kind[resource->kind] : REASON_OTHER;

	if (runtimes != REASON_OTHER)
		return runtimes;
	if (wait->joined)
		return REASON_LOCK;
	/* A peer that does not answer in time is still what was waited for. */
	if (resource->timed_out && (known == REASON_LOCK || known == REASON_OTHER))
		return REASON_SLEEP;
	return known != REASON_OTHER ? known : reason_by_stacks(&wait->is);
}

enum reason reason_of_wait(struct history *history, struct past_wait *wait)
{
	history_name(history, &wait->past);
	if (!wait->has_reason || wait->joined)
		wait->reason = find_reason(history, wait);
	wait->has_reason = true;
	return wait->reason;
}

static bool has_function(const struct stack *stack, const char *const *prefixes)
{
	for (size_t i = 0; stack && i < stack->count; i++) {
		const struct location *location = stack->locations[i];

		for (size_t depth = 0; depth < location->frame_count; depth++) {
			const char *name = location->frames[depth].function;

			for (const char *const *prefix = prefixes; *prefix; prefix++)
				if (**prefix == *name && !strncmp(name, *prefix, strlen(*prefix)))
					return true;
		}
	}
	return false;
}

/* Whether a runtime's scheduler or executor sleeps there, for lack of work. */
static bool is_idle_stack(const struct stack *stack)
{
	return has_function(stack, PREFIXES("runtime.schedule",
					    "java.util.concurrent.ThreadPoolExecutor.getTask"));
}

bool is_loop_wait(struct history *history, struct past_wait *wait)
{
	const enum pg_resource_kind kind = wait->is.wait.resource.kind;
	const bool for_client = kind == PG_ON_CLIENT;
	const char *names[MAX_KERNEL_FRAMES];

	if (!wait->is.wait.blocked_ns)
		return false;
	history_name(history, &wait->past);
	if (kind == PG_ON_POLL || kind == PG_ON_LISTENER)
		return true;
	if (kind == PG_ON_FUTEX)
		return is_idle_stack(wait->is.wait.stack);

	const struct kernel_frames frames = kernel_frames_of(wait->is.wait.stack, names);

	/* poll() also stands for a blocking call with a time limit. */
	for (size_t i = 0; i < frames.count; i++)
		if (starts_with(frames.names[i], "ep_poll", "do_epoll_", "io_cqring_wait") ||
		    (for_client && starts_with(frames.names[i], "do_sys_poll", "do_select")))
			return true;
	return for_client && !frames.count;
}

bool is_in_event_loop(const struct stack *stack)
{
	return has_function(stack, PREFIXES("uv_run", "uv__io_poll", "node::SpinEventLoop",
					    "BaseEventLoop._run_once", "aeMain", "aeProcessEvents",
					    "ngx_process_events", "event_base_loop", "ev_run",
					    "g_main_context_iterat",
					    "io.netty.util.concurrent.SingleThreadEventExecutor"));
}

bool is_in_timer_callback(const struct stack *stack)
{
	return has_function(stack, PREFIXES("processTimers", "node::Environment::RunTimers",
					    "uv__run_timers", "processTimeEvents", "serverCron",
					    "ngx_event_expire_timers"));
}

bool is_in_read_callback(const struct stack *stack)
{
	return has_function(stack,
			    PREFIXES("readQueryFromClient", "node::LibuvStreamWrap::OnUvRead"));
}

bool is_same_place(struct history *history, struct past_wait *a, struct past_wait *b)
{
	const struct resource *first = &a->is.wait.resource;

	if (first->kind != b->is.wait.resource.kind || a->is.thread.pid != b->is.thread.pid)
		return false;
	if (first->futex && first->futex == b->is.wait.resource.futex)
		return true;
	history_name(history, &a->past);
	history_name(history, &b->past);
	return a->is.wait.stack && a->is.wait.stack == b->is.wait.stack;
}
