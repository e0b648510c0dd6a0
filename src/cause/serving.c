/*
 * A socket mark shows whom a thread worked for at one moment. Going back from the reply, time
 * between two of the request's own marks is its own. Another request's mark, or a wait for more
 * work, is where the thread took the request up: from whoever woke it, from a peer's answer, or
 * from a queue.
 */
#include "cause/serving.h"

#include <sys/param.h>

#include "cause/goroutine.h"
#include "os/clock.h"

/* How far a batch of reads is searched for the one that belongs to a reply. */
#define MAX_BATCH 256
#define NOT_IN_DOUBT SIZE_MAX

struct search {
	struct history *history;
	const struct request_facts *request;
	uint64_t token;
	uint64_t read_at;
	struct service service; /* the latest first, until the end */

	/* All after TIME is explained, and at TIME the request was with AT. */
	struct witness at;
	uint64_t time;
	/* Spans from here on are of threads that only woke the next, perhaps for another request.
	 */
	size_t in_doubt;
};

/* A moment at which a thread is known to have worked for the request. */
struct anchor {
	struct thread thread;
	uint64_t time;
};

static void add_back(struct search *search, struct service_span span)
{
	span.start = MIN(MAX(span.start, search->read_at), search->time);
	span.end = search->time;
	span.who = search->at;
	search->time = span.start;
	if (span.start < span.end)
		vec_push(&search->service.spans, span);
}

static void add_queue(struct search *search, uint64_t start)
{
	add_back(search, (struct service_span){.start = start,
					       .reason = REASON_QUEUE,
					       .resource = search->request->address,
					       .busy = true});
}

static void add_unattributed(struct search *search, uint64_t start, bool busy)
{
	add_back(search, (struct service_span){.start = start, .busy = busy});
}

static void move_to(struct search *search, const struct thread *thread, uint64_t ran_from)
{
	if (thread->tid != search->at.thread.tid || ran_from)
		search->at = (struct witness){*thread, ran_from};
}

static void hand_back(struct search *search, const struct past_wait *wait)
{
	search->in_doubt = MIN(search->in_doubt, search->service.spans.count);
	move_to(search, &wait->is.wait.waker, wait->is.waker_ran_from);
}

static void settle_doubt(struct search *search, bool confirmed)
{
	for (size_t i = search->in_doubt; !confirmed && i < search->service.spans.count; i++) {
		struct service_span *span = &search->service.spans.items[i];

		span->busy |= span->worked;
		span->worked = false;
	}
	search->in_doubt = NOT_IN_DOUBT;
}

static const struct thread_history *thread_at(const struct search *search)
{
	return history_of(search->history, search->at.thread.tid);
}

/* When the thread first ran a loop's timer callback after START, or else `time`. */
static uint64_t timers_from(const struct search *search, uint64_t start)
{
	const struct time_series *samples = &thread_at(search)->samples;
	struct past_sample *at;

	for (size_t i = series_from(samples, start);
	     (at = series_at(samples, i)) && at->sample.time < search->time; i++) {
		history_name(search->history, &at->past);
		if (is_in_timer_callback(at->sample.stack))
			return at->sample.time;
	}
	return search->time;
}

/* A loop that is busy goes on to its timers without a wait, and they may be anyone's. */
static void add_work(struct search *search, uint64_t start)
{
	add_unattributed(search, timers_from(search, MAX(start, search->read_at)), true);
	add_back(search, (struct service_span){.start = start, .worked = true});
}

/*
 * No mark claims the time from START. A thread that serves one request at a time can only have
 * worked for this one, but an event loop runs whichever callbacks are due.
 */
static void add_unclaimed(struct search *search, uint64_t start)
{
	const struct sample *sample = sample_near(search->history, search->at.thread.tid, start,
						  (struct interval){start, search->time});

	if (sample && is_in_event_loop(sample->stack))
		add_unattributed(search, start, true);
	else
		add_work(search, start);
}

static bool is_own(const struct search *search, const struct past_mark *mark)
{
	return mark->token == search->token &&
	       (mark->mark.kind == PG_MARK_REQUEST_READ || mark->mark.kind == PG_MARK_REQUEST_SENT);
}

/* A send to a peer, or a read of what nobody asked for, does not say whom the thread works for. */
static bool is_turn(const struct past_mark *mark)
{
	return mark->mark.kind != PG_MARK_PEER_SENT &&
	       (mark->mark.kind != PG_MARK_PEER_READ || mark->mark.asked_at);
}

/* The thread's last turn before TIME, if that came after the request was read. */
static const struct past_mark *turn_before(const struct search *search, uint64_t time)
{
	const struct time_series *marks = &thread_at(search)->marks;
	const struct past_mark *mark;

	for (size_t i = series_from(marks, time);
	     (mark = series_at(marks, --i)) && mark->past.time > search->read_at;)
		if (is_turn(mark))
			return mark;
	return NULL;
}

static const struct past_mark *turn_after(const struct search *search, struct anchor anchor)
{
	const struct time_series *marks = &history_of(search->history, anchor.thread.tid)->marks;
	const struct past_mark *mark;

	for (size_t i = series_from(marks, anchor.time + 1);
	     (mark = series_at(marks, i++)) && mark->past.time <= search->time;)
		if (is_turn(mark) && !is_own(search, mark))
			return mark;
	return NULL;
}

/* The last wait of an event loop that began between FROM and UNTIL, or NULL. */
static struct past_wait *loop_wait_in(const struct search *search, uint64_t from, uint64_t until)
{
	const struct time_series *waits = &thread_at(search)->waits;
	struct past_wait *wait;

	for (size_t i = series_from(waits, until);
	     (wait = series_at(waits, --i)) && wait->is.wait.start >= from;)
		if (is_loop_wait(search->history, wait))
			return wait;
	return NULL;
}

static struct anchor last_anchor(const struct search *search)
{
	const struct past_mark *mark =
		series_before(history_marks(search->history, search->token), search->time);

	if (mark && is_own(search, mark) && mark->past.time > search->read_at)
		return (struct anchor){mark->mark.thread, mark->past.time};
	return (struct anchor){search->request->reader, search->read_at};
}

/* Where work that began at an anchor ends. What follows up to `unsure_until` may be another's. */
struct work_end {
	uint64_t time;
	uint64_t unsure_until;
};

/* Until when the thread was seen to stay in the callback that made the read at ANCHOR. */
static uint64_t end_of_callback(const struct search *search, struct anchor anchor, uint64_t limit)
{
	const struct time_series *samples =
		&history_of(search->history, anchor.thread.tid)->samples;
	uint64_t seen = anchor.time;
	struct past_sample *at;

	for (size_t i = series_from(samples, anchor.time);
	     (at = series_at(samples, i)) && at->sample.time < limit; i++) {
		history_name(search->history, &at->past);
		if (is_in_read_callback(at->sample.stack))
			seen = at->sample.time + 1;
		else if (is_in_event_loop(at->sample.stack))
			break;
	}
	return seen;
}

/* With MOVED, the request went on elsewhere, so any sleep of the thread ends its work. */
static struct work_end end_of_work(const struct search *search, struct anchor anchor, bool moved)
{
	const struct thread_history *thread = history_of(search->history, anchor.thread.tid);
	const struct past_mark *turn = turn_after(search, anchor);
	const uint64_t limit = turn ? turn->past.time : search->time;
	uint64_t seen = anchor.time;

	for (size_t i = series_from(&thread->waits, anchor.time); i <= thread->waits.count; i++) {
		struct past_wait *wait = series_at(&thread->waits, i) ?: thread->unfinished;

		if (!wait || wait->is.wait.start < anchor.time)
			break;
		if (wait->is.wait.start >= limit) {
			seen = limit;
			break;
		}
		if (moved ? wait->is.wait.blocked_ns != 0 : is_loop_wait(search->history, wait))
			return (struct work_end){wait->is.wait.start, wait->is.wait.start};
		seen = MIN(resumed_at(wait), limit);
	}
	/* Between reading one request and answering another, a thread may work for either. */
	if (turn)
		return (struct work_end){turn->mark.kind == PG_MARK_REQUEST_SENT
						 ? end_of_callback(search, anchor, limit)
						 : limit,
					 limit};

	/* A thread that is still asleep has left no record of that. */
	const struct past_sample *sample = series_before(&thread->samples, limit);

	if (sample)
		seen = MAX(seen, MIN(sample->sample.time + sample->sample.weight, limit));
	return (struct work_end){seen, seen};
}

/* A request that goes on after IDLE, a named wait, slept if a timer ended that. */
static struct service_span pause_before(const struct past_wait *idle)
{
	const struct resource *resource = &idle->is.wait.resource;

	if (resource->timed_out || resource->kind == PG_ON_TIMER)
		return (struct service_span){.reason = REASON_SLEEP, .stack = idle->is.wait.stack};
	return (struct service_span){0};
}

/* No thread worked for the request since its work at ANCHOR. It waited as WAITING says. */
static void bridge(struct search *search, struct anchor anchor, struct service_span waiting)
{
	const struct work_end end =
		end_of_work(search, anchor, anchor.thread.tid != search->at.thread.tid);

	settle_doubt(search, false);
	if (waiting.reason == REASON_QUEUE) {
		/* While the loop had time to spare, the request was not ready. */
		const struct past_wait *idle = loop_wait_in(search, end.unsure_until, search->time);

		add_queue(search, idle ? woken_at(idle) : end.unsure_until);
		waiting = idle ? pause_before(idle) : (struct service_span){0};
	}
	waiting.start = end.unsure_until;
	add_back(search, waiting);
	move_to(search, &anchor.thread, 0);
	add_unattributed(search, end.time, true);
	add_work(search, anchor.time);
}

/* The thread took the request up as it woke from IDLE. */
static void take_up_after(struct search *search, struct past_wait *idle)
{
	const struct resource *resource = &idle->is.wait.resource;
	const bool on_socket = resource->kind == PG_ON_PEER || resource->kind == PG_ON_CLIENT ||
			       resource->kind == PG_ON_LISTENER;

	if (is_woken_by_target(idle) && !on_socket && !resource->timed_out) {
		add_work(search, woken_at(idle));
		hand_back(search, idle);
		return;
	}
	add_unclaimed(search, woken_at(idle));
	history_name(search->history, &idle->past);

	struct service_span waiting = pause_before(idle);

	if (resource->kind == PG_ON_PEER && search->in_doubt == NOT_IN_DOUBT)
		waiting = (struct service_span){.reason = REASON_PEER, .resource = resource->name};
	bridge(search, last_anchor(search), waiting);
}

/* Whether a loop's wait shows that the request was with another thread, or set aside. */
static bool was_elsewhere(const struct past_wait *wait)
{
	const enum pg_resource_kind kind = wait->is.wait.resource.kind;

	return kind == PG_ON_FUTEX ||
	       (is_woken_by_target(wait) && wait->is.wait.waker.pid == wait->is.thread.pid &&
		(kind == PG_ON_LATCH || kind == PG_ON_PIPE));
}

/* The thread had the request at SINCE too. Returns false if it did not keep it all the time. */
static bool stay_until(struct search *search, uint64_t since)
{
	struct past_wait *idle;

	for (uint64_t until = search->time; (idle = loop_wait_in(search, since, until));
	     until = idle->is.wait.start) {
		if (was_elsewhere(idle) && woken_at(idle) < search->time) {
			take_up_after(search, idle);
			return false;
		}
		if (is_in_event_loop(idle->is.wait.stack)) {
			add_unclaimed(search, resumed_at(idle));
			add_work(search, idle->is.wait.start);
		}
	}
	add_work(search, since);
	return true;
}

/*
 * The peer's answer that the thread went on with, if LAST, its latest turn, is one or follows a
 * batch of them. A loop that reads several before it replies to any, replies in the same order.
 */
static const struct past_mark *answer_for(const struct search *search, const struct past_mark *last)
{
	const struct past_mark *reads[MAX_BATCH];
	const struct past_mark *mark = last;
	size_t replies = 0;
	size_t count = 0;

	for (; mark && mark->mark.kind == PG_MARK_REQUEST_SENT && !is_own(search, mark) &&
	       replies < MAX_BATCH;
	     mark = turn_before(search, mark->past.time))
		replies++;
	for (size_t seen = 0; mark && mark->mark.kind == PG_MARK_PEER_READ && seen < MAX_BATCH;
	     mark = turn_before(search, mark->past.time), seen++)
		if (!count || reads[count - 1]->token != mark->token)
			reads[count++] = mark;
	if (count <= replies)
		return NULL;

	const struct time_series *marks = &thread_at(search)->marks;
	const struct past_mark *next = series_at(marks, series_from(marks, search->time + 1));

	if (next && is_own(search, next))
		next = series_at(marks, series_from(marks, next->past.time + 1));

	const bool in_batch = replies || (next && next->mark.kind == PG_MARK_REQUEST_SENT);

	mark = reads[in_batch ? count - 1 - replies : 0];
	if (mark->mark.asked_at < search->read_at || mark->mark.asked_at >= mark->past.time ||
	    loop_wait_in(search, in_batch ? mark->past.time : search->time, search->time))
		return NULL;
	return mark;
}

/* Whether the thread did nothing for anyone else between SINCE and reading ANSWER. */
static bool blocked_for(const struct search *search, const struct past_mark *answer,
			struct anchor since)
{
	const struct past_mark *turn = turn_before(search, answer->past.time);

	return since.thread.tid == search->at.thread.tid &&
	       (!turn || turn->past.time <= since.time) &&
	       !loop_wait_in(search, since.time, answer->past.time);
}

static struct thread thread_by_id(const struct search *search, uint32_t tid)
{
	const struct thread *known = &history_of(search->history, tid)->thread;

	if (tid == search->request->reader.tid)
		return search->request->reader;
	return known->tid ? *known : search->at.thread;
}

/* LAST is the thread's latest turn. */
static void follow_answer(struct search *search, const struct past_mark *answer,
			  const struct past_mark *last)
{
	const struct past_mark *earlier =
		series_before(history_marks(search->history, answer->token), answer->past.time);
	const bool continues = earlier && earlier->mark.kind == PG_MARK_PEER_READ &&
			       earlier->past.time > answer->mark.asked_at;
	const struct anchor since =
		continues ? (struct anchor){earlier->mark.thread, earlier->past.time}
			  : (struct anchor){thread_by_id(search, answer->mark.asked_by),
					    answer->mark.asked_at};
	const struct service_span waiting = {
		.start = since.time, .reason = REASON_PEER, .resource = answer->mark.socket.name};

	if (!stay_until(search, last->past.time))
		return;
	settle_doubt(search, true);
	if (answer == last && blocked_for(search, answer, since)) {
		add_work(search, since.time + continues);
		return;
	}
	add_queue(search, MAX(answer->mark.arrived ?: answer->past.time, since.time));
	if (continues) {
		bridge(search, (struct anchor){since.thread, since.time + 1}, waiting);
		return;
	}
	add_back(search, waiting);
	move_to(search, &since.thread, 0);
}

/* The thread's last wait for work since SINCE, or NULL. */
static struct past_wait *idle_wait_since(const struct search *search, uint64_t since)
{
	const struct time_series *waits = &thread_at(search)->waits;
	struct past_wait *before = series_before(waits, since);
	struct past_wait *idle = before && woken_at(before) > since ? before : NULL;
	struct past_wait *wait;
	bool is_first = !idle;

	for (size_t i = series_from(waits, since);
	     (wait = series_at(waits, i++)) && woken_at(wait) < search->time;) {
		idle = is_birth(wait) ? wait : idle;
		if (!wait->is.wait.blocked_ns)
			continue;
		if ((is_first && !idle && is_woken_by_target(wait) &&
		     wait->is.wait.waker.tid == search->request->reader.tid) ||
		    (idle && is_same_place(search->history, idle, wait)) ||
		    is_loop_wait(search->history, wait))
			idle = wait;
		is_first = false;
	}
	return idle && woken_at(idle) < search->time ? idle : NULL;
}

/* The thread had not had the request since TURN, which is NULL if it made none since the read. */
static void take_up(struct search *search, const struct past_mark *turn)
{
	const uint64_t since = turn ? turn->past.time : search->read_at;
	struct past_wait *idle = idle_wait_since(search, since);

	if (idle) {
		take_up_after(search, idle);
		return;
	}
	if (!turn) {
		const bool was_busy =
			stretch_at(search->history, &search->at, since, search->time).kind ==
			STRETCH_RUNNING;

		add_work(search, since);
		settle_doubt(search, !was_busy);
		return;
	}
	if (turn->mark.kind == PG_MARK_REQUEST_SENT)
		add_unclaimed(search, since);
	else
		add_unattributed(search, since, true);
	bridge(search, last_anchor(search), (struct service_span){.reason = REASON_QUEUE});
}

/* Explains some of the time before `time`. */
static void step_back(struct search *search)
{
	const struct past_mark *turn = turn_before(search, search->time);
	const struct interval *gap =
		interval_after(&search->history->gaps, turn ? turn->past.time : search->read_at);
	const bool stays =
		turn ? is_own(search, turn) : search->at.thread.tid == search->request->reader.tid;
	const struct past_mark *answer = turn && !stays ? answer_for(search, turn) : NULL;

	/* A lost mark may have been another request's. */
	if (gap && gap->start < search->time) {
		settle_doubt(search, false);
		add_unattributed(search, turn ? turn->past.time : search->read_at, false);
		bridge(search, last_anchor(search), (struct service_span){0});
	} else if (stays) {
		settle_doubt(search, true);
		stay_until(search, turn ? turn->past.time : search->read_at);
	} else if (answer) {
		follow_answer(search, answer, turn);
	} else {
		take_up(search, turn);
	}
}

/* Nothing shows who had the request at its end, so its last work is followed forward. */
static void begin_unanswered(struct search *search)
{
	const struct anchor anchor = last_anchor(search);
	const struct time_series *marks = &history_of(search->history, anchor.thread.tid)->marks;
	const struct past_mark *next = series_at(marks, series_from(marks, anchor.time + 1));
	struct service_span waiting = {0};

	if (next && is_own(search, next))
		next = series_at(marks, series_from(marks, next->past.time + 1));
	if (next && next->mark.kind == PG_MARK_PEER_SENT &&
	    series_before(history_marks(search->history, next->token), search->time) == next)
		waiting = (struct service_span){.reason = REASON_PEER,
						.resource = next->mark.socket.name};
	move_to(search, &anchor.thread, 0);
	bridge(search, anchor, waiting);
}

static struct service_span client_span(const struct search *search, struct service_span span)
{
	struct past_wait *wait =
		series_before(&history_of(search->history, span.who.thread.tid)->waits,
			      span.start + (span.end - span.start) / 2);
	const bool blocked = span.worked && wait && woken_at(wait) > span.start &&
			     wait->is.wait.resource.kind == PG_ON_CLIENT &&
			     !is_loop_wait(search->history, wait);

	return (struct service_span){.start = span.start,
				     .end = span.end,
				     .who = span.who,
				     .reason = REASON_CLIENT,
				     .resource = search->request->address,
				     .stack = blocked ? wait->is.wait.stack : NULL};
}

/* The socket's own state says when the client was waited for, whatever the thread did then. */
static void lay_over(struct search *search, const struct pg_client_wait *client)
{
	const uint64_t length = client->until - client->from;
	/* Of several waits that share an interval, the history knows more than their sum. */
	const bool is_known =
		client->ns < length &&
		intervals_cover(&search->history->followed, client->from, client->until) == length;
	const uint64_t from = is_known ? client->from : client->until - MIN(client->ns, length);
	struct service result = {0};

	vec_for_each(span, &search->service.spans) {
		const bool stands = is_known && (span->worked || span->reason == REASON_PEER);
		const uint64_t start = stands ? span->end : MIN(MAX(from, span->start), span->end);
		const uint64_t cuts[] = {span->start, start,
					 MAX(start, MIN(client->until, span->end)), span->end};

		for (size_t i = 0; i + 1 < ARRAY_SIZE(cuts); i++) {
			struct service_span piece = *span;

			piece.start = cuts[i];
			piece.end = cuts[i + 1];
			if (piece.start < piece.end)
				vec_push(&result.spans,
					 i == 1 ? client_span(search, piece) : piece);
		}
	}
	vec_free(&search->service.spans);
	search->service = result;
}

static void reverse(struct service *service)
{
	for (size_t low = 0, high = service->spans.count; low + 1 < high; low++, high--) {
		const struct service_span span = service->spans.items[low];

		service->spans.items[low] = service->spans.items[high - 1];
		service->spans.items[high - 1] = span;
	}
}

struct service service_of(struct history *history, const struct window *window, uint64_t token)
{
	const struct request_facts *request = window->request;
	const uint64_t end = window->start + window->duration_ns;
	const bool answered =
		request->replied_at && window->end == PG_END_CLOSE && !request->gave_up;
	const struct witness replier = {window->thread, request->ran_from};
	struct search search = {
		.history = history,
		.request = request,
		.token = token,
		.read_at = request->read_at ? MIN(MAX(request->read_at, window->start), end) : end,
		.at = replier,
		.time = end,
		.in_doubt = NOT_IN_DOUBT,
	};

	if (window->goroutine && request->read_at) {
		goroutine_serve(history, window, &search.service);
		reverse(&search.service);
		search.time = search.read_at;
	} else if (!answered && request->read_at) {
		begin_unanswered(&search);
	}
	while (search.time > search.read_at) {
		const uint64_t before = search.time;

		step_back(&search);
		/* Records that contradict one another must not hold the search up. */
		if (search.time == before)
			add_unattributed(&search, before - 1, false);
	}
	settle_doubt(&search, search.at.thread.tid == request->reader.tid);
	if (request->read_at)
		search.at = request->reader.tid == replier.thread.tid
				    ? replier
				    : (struct witness){request->reader, 0};
	search.read_at = window->start;
	add_queue(&search, window->start);
	reverse(&search.service);
	for (size_t i = 0; i < PG_CLIENT_WAITS; i++)
		if (request->client_waits[i].ns)
			lay_over(&search, &request->client_waits[i]);
	return search.service;
}
