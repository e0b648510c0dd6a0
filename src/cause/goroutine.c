/* Between its runs, sightings tell where a goroutine was parked. */
#include "cause/goroutine.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "cause/goroutine_readiers.h"

#define MAX_GOROUTINES_DEEP 64
#define MAX_GOROUTINES_VISITED 4096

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

static struct stack *stack_of_trace(struct history *history, struct past *past)
{
	history_name(history, past);
	if (past->kind == RECORD_THREAD_WAIT)
		return container_of(past, struct past_wait, past)->is.wait.stack;
	return past->kind == RECORD_MARK
		       ? NULL
		       : container_of(past, struct past_sample, past)->sample.stack;
}

static bool may_follow(struct goroutine_search *search, const struct readier *readier)
{
	return readier->trace.past && search->depth < MAX_GOROUTINES_DEEP &&
	       search->visited++ < MAX_GOROUTINES_VISITED;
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

	vec_push(&runs.all, (struct goroutine_run){.time = readier->trace.time,
						   .on = {.thread = readier->thread}});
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

// NOLINTNEXTLINE(misc-no-recursion)
static void add_locked_out(struct goroutine_search *search, const struct park *park,
			   struct service_span span, struct interval time, struct service *service)
{
	const struct goroutine_tenure last = {readier_of(search->history, park), time.end};
	struct goroutine_tenures tenures = {};

	if (last.readier.is_timer && is_on_channel(span.stack)) {
		span.reason = REASON_SLEEP;
		add_span(service, span, time);
		return;
	}
	if (search->visited < MAX_GOROUTINES_VISITED)
		tenures_in_front(search->history, park, time, &tenures);
	vec_push(&tenures.all, last);
	vec_for_each(tenure, &tenures.all) {
		time.end = tenure->until;
		if (may_follow(search, &tenure->readier))
			add_behind(search, span, time, &tenure->readier, service);
		else
			add_span(service, span, time);
		time.start = time.end;
	}
	vec_free(&tenures.all);
}

/* It was as SIGHTING has it during TIME. LATER is the next one, or NULL. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_parked(struct goroutine_search *search, const struct absence_from_thread *absence,
		       struct past_wait *sighting, const struct past_wait *later,
		       struct interval time, struct service *service)
{
	struct history *history = search->history;
	struct service_span span = {.reason = reason_of_wait(history, sighting),
				    .stack = sighting->is.wait.stack};
	const bool ends_absence = is_sighted_ready(sighting) || is_sighted_ready(later) ||
				  time.end == absence->time.end;

	if (span.reason == REASON_PREEMPTED && absence->next) {
		span.busy = true;
		span.behind = (struct witness){.thread = absence->next->on.thread};
	} else if (span.reason == REASON_PEER) {
		const uint64_t until = absence->next ? absence->next->time.end : time.end;

		span.resource = (ends_absence ? peer_of(history, absence) : NULL)
					?: only_peer(history, absence->goroutine->pid,
						     (struct interval){time.start, until});
	} else if (span.reason == REASON_LOCK && time.start < time.end) {
		add_locked_out(search,
			       &(struct park){absence->goroutine, sighting, later, absence->next},
			       span, time, service);
		return;
	}
	add_span(service, span, time);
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
	    (sighted_at(at) >= whole.start || search->depth))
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

		const uint64_t change = !next			 ? whole.end
					: is_sighted_ready(next) ? sighted_at(next)
								 : next->is.wait.start;
		const uint64_t until = MIN(MAX(change, from), whole.end);
		const uint64_t parted =
			is_sighted_ready(at) ? MIN(MAX(sighted_at(at), from), until) : until;

		if (at->is.wait.count)
			add_parked(search, absence, at, series_at(sightings, index + 1),
				   (struct interval){from, parted}, service);
		else
			add_span(service, (struct service_span){}, (struct interval){from, parted});
		if (parted < until)
			add_ready(search->history, absence, at, (struct interval){parted, until},
				  service);
		from = until;
	}

	/* A goroutine without a window is not looked at, but it too has a readier. */
	const struct interval unseen = {from, whole.end};
	const struct readier readier =
		search->depth && from < whole.end
			? readier_seen(search->history, absence->goroutine->tid, unseen)
			: (struct readier){};

	if (may_follow(search, &readier))
		add_behind(search, (struct service_span){}, unseen, &readier, service);
	else
		add_span(service, (struct service_span){}, unseen);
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

	vec_push(&runs.all, (struct goroutine_run){.time = {read_at, read_at},
						   .on = {.thread = request->reader}});
	if (request->replied_at && window->end == PG_END_CLOSE && !request->gave_up)
		vec_push(&runs.all,
			 (struct goroutine_run){.time = {end, end},
						.on = {window->thread, request->ran_from}});
	trace_goroutine(&search, &goroutine, (struct interval){read_at, end}, &runs, service);
	vec_free(&runs.all);
	for (size_t i = first; i < service->spans.count; i++) {
		struct service_span *span = &service->spans.items[i];

		doubt_gaps(history, span);
		if (!span->worked)
			span->who = (struct witness){.thread = window->thread};
	}
}
