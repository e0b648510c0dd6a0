/*
 * Between its runs, sightings tell where a goroutine was parked. Nothing records who readied it,
 * but the scheduler does tell: that goroutine either woke an idle thread for it, or left it to run
 * next on its own.
 */
#include "cause/goroutine.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cause/goroutine_runs.h"
#include "os/clock.h"

/* A convoy is as deep as it has waiters. */
#define MAX_GOROUTINES_DEEP 256
#define MAX_GOROUTINES_VISITED 4096
/* How many of a thread's records may be its scheduler's, between two goroutines. */
#define MAX_SCHEDULER_TRACES 16
/* A thread that runs leaves a record at least this often. */
#define RECENT_NS (5 * NS_PER_MS)

struct goroutine_search {
	struct history *history;
	unsigned int depth;
	unsigned int visited;
};

/* A time in which a goroutine was on no thread, and the run that followed, or NULL. */
struct absence_from_thread {
	const struct thread *goroutine;
	struct interval time;
	const struct goroutine_run *next;
};

/* The goroutine that readied another, and a moment at which it ran. */
struct readier {
	struct thread_trace trace;
	struct thread thread;
	bool is_timer;
};

static void trace_goroutine(struct goroutine_search *search, const struct thread *goroutine,
			    struct interval within, struct goroutine_runs *runs,
			    struct service *service);

static void add_span(struct service *service, struct service_span span, struct interval time)
{
	span.start = time.start;
	span.end = time.end;
	if (span.start < span.end)
		vec_push(&service->spans, span);
}

/* What the thread had at TIME, or else the last goroutine before then, or who woke it since. */
static struct readier readier_on(struct history *history, uint32_t tid, uint64_t time,
				 const struct absence_from_thread *absence)
{
	for (int step = 0; step < MAX_SCHEDULER_TRACES; step++) {
		const struct thread_trace trace = trace_before(history, tid, time);

		if (!trace.past || trace.time.end < absence->time.start)
			break;
		if (pg_is_goroutine(trace.goroutine) && trace.goroutine != absence->goroutine->tid)
			return (struct readier){.trace = trace,
						.thread = history_of(history, tid)->thread};
		time = trace.time.start;
		if (trace.past->kind != RECORD_THREAD_WAIT)
			continue;

		const struct past_wait *idle = container_of(trace.past, struct past_wait, past);

		if (!idle->is.wait.blocked_ns)
			continue;
		if (!is_woken_by_target(idle))
			return (struct readier){.is_timer = idle->is.wait.resource.timed_out};

		const struct sample *waking = waking_after(history, idle->is.wait.waker.tid,
							   woken_at(idle), woken_at(idle));

		tid = idle->is.wait.waker.tid;
		time = (waking ? waking->time : woken_at(idle)) + 1;
	}
	return (struct readier){};
}

/* Whether GOROUTINE too was last seen parked on STACK, before TIME. */
static bool was_parked_on(struct history *history, uint32_t goroutine, const struct stack *stack,
			  uint64_t time)
{
	const struct time_series *sightings = &history_of(history, goroutine)->waits;
	struct past_wait *last;

	for (size_t i = series_from(sightings, time); (last = series_at(sightings, --i));) {
		history_name(history, &last->past);
		if (last->is.wait.count)
			return last->is.wait.stack == stack;
	}
	return false;
}

/*
 * Of the goroutines that any thread had just before TIME: one that came out of the same wait, on
 * STACK, or else the only one.
 */
static struct readier sole_candidate(struct history *history, const struct thread *goroutine,
				     const struct stack *stack, uint64_t time)
{
	struct readier last = {};
	size_t count = 0;

	map_for_each(entry, &history->threads) {
		const struct thread *thread =
			&((const struct thread_history *)entry->value)->thread;
		struct thread_trace trace = {.time.start = time};

		if (thread->pid != goroutine->pid || pg_is_goroutine(thread->tid))
			continue;
		for (int step = 0; step < MAX_SCHEDULER_TRACES; step++) {
			trace = trace_before(history, thread->tid, trace.time.start);
			if (!trace.past || trace.time.end + RECENT_NS < time)
				break;
			if (!pg_is_goroutine(trace.goroutine) || trace.goroutine == goroutine->tid)
				continue;
			if (was_parked_on(history, trace.goroutine, stack, time))
				return (struct readier){.trace = trace, .thread = *thread};
			if (trace.time.end > time && trace.past->kind == RECORD_THREAD_WAIT &&
			    container_of(trace.past, struct past_wait, past)->is.wait.blocked_ns)
				break;
			count += trace.goroutine != last.trace.goroutine;
			last = (struct readier){.trace = trace, .thread = *thread};
			break;
		}
	}
	return count == 1 ? last : (struct readier){};
}

/* It was parked on STACK. READY is the sighting that first found it ready, or NULL. */
static struct readier find_readier(struct history *history,
				   const struct absence_from_thread *absence,
				   const struct stack *stack, const struct past_wait *ready)
{
	const uint64_t time = ready ? sighted_at(ready) + 1 : absence->time.end;
	const uint32_t looker = ready ? ready->is.wait.waker.tid : 0;
	struct readier readier = {};

	if (ready && waking_after(history, looker, sighted_at(ready), sighted_at(ready)))
		readier = readier_on(history, looker, time, absence);
	else if (absence->next)
		readier = readier_on(history, absence->next->on.thread.tid, time, absence);
	if (readier.trace.past)
		return readier;

	/* A thread that was already looking for work needed no waking, and took it from another. */
	struct readier only = sole_candidate(history, absence->goroutine, stack, time);

	only.is_timer = readier.is_timer;
	return only;
}

static struct stack *stack_of_trace(struct history *history, struct past *past)
{
	history_name(history, past);
	if (past->kind == RECORD_THREAD_WAIT)
		return container_of(past, struct past_wait, past)->is.wait.stack;
	return past->kind == RECORD_MARK
		       ? NULL
		       : container_of(past, struct past_sample, past)->sample.stack;
}

/* WAITING is rooted in whatever the readier did meanwhile, or in whatever that waited for. */
// NOLINTNEXTLINE(misc-no-recursion): bounded by the depth
static void add_behind(struct goroutine_search *search, struct service_span waiting,
		       struct interval time, const struct readier *readier, struct service *service)
{
	const struct thread goroutine = {.pid = readier->thread.pid,
					 .tid = readier->trace.goroutine};
	const struct path_link unknown = {
		.thread = readier->thread,
		.stack = stack_of_trace(search->history, readier->trace.past)};
	struct goroutine_runs runs = {};
	struct service behind = {};

	search->depth++;
	trace_goroutine(search, &goroutine,
			(struct interval){time.start, MAX(time.end, readier->trace.time.start)},
			&runs, &behind);
	search->depth--;
	vec_for_each(span, &behind.spans) {
		const bool is_rooted = span->worked || span->busy || span->root.thread.tid;
		struct service_span own = waiting;

		own.busy = span->worked || span->busy;
		own.behind = span->worked ? span->who : span->behind;
		own.root = span->root;
		/* The waiter in front is not the holder, even if that is unknown. */
		if (!is_rooted && !(span->stack && span->stack == waiting.stack))
			own.root = span->stack ? (struct path_link){readier->thread, span->reason,
								    span->resource,
								    .stack = span->stack}
					       : unknown;
		add_span(service, own, (struct interval){span->start, MIN(span->end, time.end)});
	}
	vec_free(&behind.spans);
	vec_free(&runs.all);
}

/* Whether MARK may be the answer that the goroutine, or another on its behalf, was parked for. */
static bool may_answer(const struct past_mark *mark, const struct absence_from_thread *absence)
{
	return mark->mark.kind == PG_MARK_PEER_READ && mark->mark.socket.name &&
	       (mark->past.goroutine == absence->goroutine->tid ||
		mark->past.time <= absence->next->time.end) &&
	       mark->mark.asked_at && mark->mark.arrived >= absence->time.start;
}

/* Its own read names the peer. A client library's reader leaves it to run next on that thread. */
static const char *peer_of(const struct history *history, const struct absence_from_thread *absence)
{
	const struct time_series *marks =
		absence->next ? &history_of(history, absence->next->on.thread.tid)->marks : NULL;
	const struct past_mark *mark;
	const char *name = NULL;

	for (size_t i = marks ? series_from(marks, absence->time.start) : 0;
	     marks && (mark = series_at(marks, i)) && mark->past.time <= absence->next->time.end;
	     i++) {
		if (may_answer(mark, absence))
			name = mark->mark.socket.name;
		if (mark->past.goroutine == absence->goroutine->tid)
			break;
	}
	return name;
}

/* If all that the process heard from meanwhile is one peer. */
static const char *only_peer(const struct history *history, uint32_t pid, struct interval time)
{
	const struct past_mark *mark;
	const char *name = NULL;

	map_for_each(entry, &history->threads) {
		const struct thread_history *thread = entry->value;

		for (size_t i = series_from(&thread->marks, time.start);
		     thread->thread.pid == pid && (mark = series_at(&thread->marks, i)) &&
		     mark->past.time <= time.end;
		     i++) {
			if (mark->mark.kind != PG_MARK_PEER_READ || !mark->mark.socket.name)
				continue;
			if (name && strcmp(name, mark->mark.socket.name) != 0)
				return NULL;
			name = mark->mark.socket.name;
		}
	}
	return name;
}

/* Unlike a lock, a channel may be a timer's. */
static bool is_on_channel(const struct stack *stack)
{
	const struct location *parker = stack && stack->count > 1 ? stack->locations[1] : NULL;

	return parker && starts_with(parker->frames[parker->frame_count - 1].function,
				     "runtime.chanrecv", "runtime.selectgo");
}

/* It was as SIGHTING has it during TIME, and was next seen READY, or NULL. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_parked(struct goroutine_search *search, const struct absence_from_thread *absence,
		       struct past_wait *sighting, const struct past_wait *ready,
		       struct interval time, struct service *service)
{
	struct history *history = search->history;
	struct service_span span = {.reason = reason_of_wait(history, sighting),
				    .stack = sighting->is.wait.stack};
	const bool ends_absence = ready || time.end == absence->time.end;

	if (span.reason == REASON_PREEMPTED && absence->next) {
		span.busy = true;
		span.behind = (struct witness){.thread = absence->next->on.thread};
	} else if (span.reason == REASON_PEER) {
		const uint64_t until = absence->next ? absence->next->time.end : time.end;

		span.resource = (ends_absence ? peer_of(history, absence) : NULL)
					?: only_peer(history, absence->goroutine->pid,
						     (struct interval){time.start, until});
	} else if (span.reason == REASON_LOCK && ends_absence && time.start < time.end) {
		const struct readier readier = find_readier(history, absence, span.stack, ready);

		if (readier.is_timer && is_on_channel(span.stack)) {
			span.reason = REASON_SLEEP;
		} else if (readier.trace.past && search->depth < MAX_GOROUTINES_DEEP &&
			   search->visited++ < MAX_GOROUTINES_VISITED) {
			add_behind(search, span, time, &readier, service);
			return;
		}
	}
	add_span(service, span, time);
}

static bool is_ready(const struct past_wait *sighting)
{
	return sighting && sighting->is.wait.count && !sighting->is.wait.blocked_ns;
}

static void add_ready(struct history *history, const struct absence_from_thread *absence,
		      struct past_wait *sighting, struct interval time, struct service *service)
{
	history_name(history, &sighting->past);
	add_span(service,
		 (struct service_span){.reason = REASON_PREEMPTED,
				       .stack = sighting->is.wait.stack,
				       .busy = absence->next,
				       .behind = {.thread = absence->next ? absence->next->on.thread
									  : (struct thread){}}},
		 time);
}

/*
 * A sighting stands for the time since the look before it: a goroutine moves only while threads
 * run, and is then looked at often. One that is ready still has the stack that it parked on.
 */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_absence(struct goroutine_search *search, const struct absence_from_thread *absence,
			struct service *service)
{
	const struct time_series *sightings =
		&history_of(search->history, absence->goroutine->tid)->waits;
	const struct interval whole = absence->time;
	size_t index = series_from(sightings, whole.start + 1);
	struct past_wait *at;

	/* Another's window may have seen it park before the time that is asked about. */
	if ((at = series_at(sightings, index - 1)) &&
	    (sighted_at(at) > whole.start || search->depth))
		index--;

	uint64_t from = whole.start;

	for (; from < whole.end && (at = series_at(sightings, index)) &&
	       at->is.wait.start < whole.end;
	     index++) {
		const struct past_wait *next = series_at(sightings, index + 1);

		if (next &&
		    (next->is.wait.start >= whole.end ||
		     (absence->next && !next->is.wait.count && sighted_at(next) >= whole.end)))
			next = NULL;

		const uint64_t change = !next		 ? whole.end
					: is_ready(next) ? sighted_at(next)
							 : next->is.wait.start;
		const uint64_t until = MIN(MAX(change, from), whole.end);
		const uint64_t parted =
			is_ready(at) ? MIN(MAX(sighted_at(at), from), until) : until;

		if (at->is.wait.count)
			add_parked(search, absence, at,
				   is_ready(at)	    ? at
				   : is_ready(next) ? next
						    : NULL,
				   (struct interval){from, parted}, service);
		else
			add_span(service, (struct service_span){}, (struct interval){from, parted});
		if (parted < until)
			add_ready(search->history, absence, at, (struct interval){parted, until},
				  service);
		from = until;
	}
	add_span(service, (struct service_span){}, (struct interval){from, whole.end});
}

/* Appends spans that cover the time WITHIN. RUNS is as for goroutine_runs_find(). */
// NOLINTNEXTLINE(misc-no-recursion)
static void trace_goroutine(struct goroutine_search *search, const struct thread *goroutine,
			    struct interval within, struct goroutine_runs *runs,
			    struct service *service)
{
	struct absence_from_thread absence = {.goroutine = goroutine, .time.start = within.start};

	goroutine_runs_find(search->history, goroutine, within, runs);
	vec_for_each(run, &runs->all) {
		absence.time.end = run->time.start;
		absence.next = run;
		add_absence(search, &absence, service);
		add_span(service, (struct service_span){.worked = true, .who = run->on}, run->time);
		absence.time.start = run->time.end;
	}
	absence.time.end = within.end;
	absence.next = NULL;
	add_absence(search, &absence, service);
}

/* A lost sighting may have been of another place. */
static void doubt_gaps(const struct history *history, struct service_span *span)
{
	if (!span->worked && intervals_cover(&history->gaps, span->start, span->end))
		*span = (struct service_span){.start = span->start, .end = span->end};
}

void goroutine_serve(struct history *history, const struct window *window, struct service *service)
{
	const struct request_facts *request = window->request;
	const struct thread goroutine = {
		.pid = window->thread.pid,
		.tid = pg_goroutine_id(window->thread.pid, window->goroutine)};
	const uint64_t end = window->start + window->duration_ns;
	const uint64_t read_at = MIN(MAX(request->read_at, window->start), end);
	const size_t first = service->spans.count;
	struct goroutine_search search = {.history = history};
	struct goroutine_runs runs = {};

	vec_push(&runs.all,
		 (struct goroutine_run){{read_at, read_at}, {.thread = request->reader}});
	if (request->replied_at && window->end == PG_END_CLOSE && !request->gave_up)
		vec_push(&runs.all,
			 (struct goroutine_run){{end, end}, {window->thread, request->ran_from}});
	trace_goroutine(&search, &goroutine, (struct interval){read_at, end}, &runs, service);
	vec_free(&runs.all);
	for (size_t i = first; i < service->spans.count; i++) {
		struct service_span *span = &service->spans.items[i];

		doubt_gaps(history, span);
		if (!span->worked)
			span->who = (struct witness){.thread = window->thread};
	}
}
