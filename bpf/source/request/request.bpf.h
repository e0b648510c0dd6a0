/*
 * A request's window, from its arrival to the decision on when and how it ended. Whoever calls
 * these holds the request's lock.
 */
#pragma once

#include "followed.bpf.h"
#include "source/request/closing.bpf.h"
#include "source/request/listeners.bpf.h"
#include "window.bpf.h"

/* Without framing, a reply has ended when nothing has followed it for this long. */
#define QUIET_NS 1000000000ULL
/* Waits for the client that are this close together count as one. */
#define CLIENT_GAP_NS 50000

enum request_fate {
	FATE_OPEN,
	FATE_DROP,
	FATE_NO_REPLIES, /* and its connection is counted as unpaired */
	FATE_ANSWERED,
	FATE_UNANSWERED, /* threads may still be waiting on its behalf */
};

struct request_end {
	__u64 time;
	enum pg_end end;
	__u32 gave_up;
};

DEFINE_MAP(pg_request_values, PERCPU_ARRAY, __u32, struct pg_request_values, HOOK_COUNT, 0);

static __always_inline bool is_answered(const struct request *request)
{
	return request->stage >= STAGE_UNTIL_CLOSE;
}

/* Whether what the target's threads do from now on could make it slower. */
static __always_inline bool is_being_served(const struct request *request)
{
	if (request->rejected || request->awaits_client)
		return false;
	if (!is_answered(request))
		return true;
	return !(request->closing.steps & (SERVER_CLOSED | CLIENT_GONE)) &&
	       (request->stage == STAGE_UNTIL_CLOSE ||
		(request->stage == STAGE_MAY_END && request->expects_more));
}

/* Has it become late, by the clock, only while it is being served. */
__noinline int pg_pace_request(struct request *request, __u64 now)
{
	if (!request)
		return 0;

	struct pg_window *window = &request->window;
	const bool is_served = is_being_served(request);
	const __u64 late_at = is_served && window->sample_from != PG_NEVER
				      ? window->sample_from + window->excused_ns
				      : PG_NEVER;

	if (config.scope != PG_SCOPE_THREAD) {
		struct pg_slot *slot = LOOKUP(pg_slots, window->slot);

		if (slot) {
			slot->pid = window->pid;
			slot->cpu = window->cpu;
			slot->until = is_served ? window->deadline : earlier(slot->until, now);
		}
	}
	if (late_at == request->late_at)
		return 0;
	request->late_at = late_at;
	following_expect(&window->ticket, late_at, now);
	return 0;
}

__noinline int pg_add_client_wait(struct request *request, __u64 from, __u64 until)
{
	if (!request || until <= from)
		return 0;

	struct pg_request *facts = &request->facts;
	const __u32 count = facts->client_wait_count;
	struct pg_client_wait *wait = &facts->client_waits[(count - 1) % PG_CLIENT_WAITS];

	if (!count || (count < PG_CLIENT_WAITS && from > wait->until + CLIENT_GAP_NS)) {
		wait = &facts->client_waits[count % PG_CLIENT_WAITS];
		*wait = (struct pg_client_wait){.from = from};
		facts->client_wait_count++;
	} else {
		from = earlier(later(from, wait->until), until);
	}
	wait->until = until;
	wait->ns += until - from;
	request->window.excused_ns += until - from;
	return 0;
}

static __always_inline void fill_values(struct pg_request_values *values,
					const struct pg_listener *listener, const void *label)
{
	values->port = listener->port;
	values->path[0] = 0;
	if (!listener->port)
		bpf_probe_read_kernel(values->path, sizeof(values->path), listener->text);
	bpf_probe_read_kernel_str(values->label, PG_LABEL_SIZE + 1, label);
}

/* An arrival or a sweep does not run in the process that serves the request. */
static __always_inline void fill_variables(struct pg_request_values *values, enum request_hook hook)
{
	if (!config.has_variables)
		return;

	const bool is_own = hook < HOOK_ARRIVAL;

	for (__u32 i = 0; i < PG_MAX_VARIABLES; i++)
		values->variables[i] = is_own && i < variable_count ? variable_address(i) : 0;
}

/* As pg_evaluate(), whose calls go too deep for here. */
__noinline bool pg_meets_condition(const struct pg_request_values *values)
{
	const struct pg_clause *clause = LOOKUP(pg_clauses, PG_REQUEST_CLAUSE);
	struct pg_cpu *cpu = this_cpu();

	if (!values || !clause || !cpu)
		return false;

	const __u64 context = address_of(values);
	__u64 at = clause->term_count ? 0 : PG_ACCEPT;

	for (int step = 0; step < PG_MAX_TERMS && at < PG_MAX_TERMS; step++) {
		const struct pg_term *term = &clause->terms[at];
		const int holds = pg_term_holds(context, term);

		if (holds < 0) {
			COUNT(cpu, reads_failed);
			break;
		}
		at = holds ? term->if_true : term->if_false;
		barrier_var(at);
	}
	__sync_fetch_and_add(at == PG_ACCEPT ? cpu->matches : cpu->rejects, 1);
	return at == PG_ACCEPT;
}

static __always_inline void take_own_label(const struct pg_request_values *values,
					   struct pg_window *window)
{
	if (!pg_take_label(address_of(values), PG_REQUEST_CLAUSE, window))
		return;

	struct pg_cpu *cpu = this_cpu();

	if (cpu)
		COUNT(cpu, reads_failed);
}

/* Labels it, and holds it to the rule's condition. Without a SHAPE it gets the address. */
__noinline int pg_label_request(struct request *request, const struct shape *shape,
				enum request_hook hook)
{
	if (!request)
		return 0;
	request->labelled = 1;
	if (shape && config.request_filter != PG_FILTER_REQUESTS) {
		window_set_label(&request->window, shape->hash, shape->text, shape->size);
		return 0;
	}

	const struct pg_listener *listener = listener_find(request->listener);
	struct pg_request_values *values = LOOKUP(pg_request_values, hook);

	if (!listener || !values)
		return 0;
	if (config.request_filter == PG_FILTER_REQUESTS) {
		fill_values(values, listener, shape ? shape->text : listener->text);
		fill_variables(values, hook);
		request->rejected = !pg_meets_condition(values);
	}
	if (config.has_own_label)
		take_own_label(values, &request->window);
	else if (shape)
		window_set_label(&request->window, shape->hash, shape->text, shape->size);
	else
		window_set_label(&request->window, listener->hash, listener->text,
				 listener->length);
	return 0;
}

/* It was no request. Unlocks it. */
__noinline int pg_drop_request(struct request *request, __u64 now)
{
	struct pg_cpu *cpu = this_cpu();

	if (!request || !cpu)
		return 0;

	struct pg_window *window = &request->window;

	following_release(&window->ticket);
	window_forget_goroutine(window);
	if (config.scope != PG_SCOPE_THREAD && request->stage != STAGE_DROPPED)
		vacate_slot(window, now);
	request->stage = STAGE_DROPPED;
	if (window->has_records) {
		request_unlock(request);
		return 0;
	}
	label_release(cpu, window);
	epoch_leave(window->start_ns);
	COUNT(cpu, ended);
	publish(window, PG_IDLE);
	request_free(request);
	return 0;
}

static __always_inline void count_as_unpaired(__u64 why)
{
	barrier_var(why);
	if (why < UNPAIRED_COUNT)
		__sync_fetch_and_add(&requests.unpaired[why], 1);
}

static __always_inline enum request_fate end_at(struct request_end *end, __u64 time,
						enum pg_end how, enum request_fate fate)
{
	end->time = time;
	end->end = how;
	return fate;
}

static __always_inline enum request_fate end_as_given_up(const struct request *request,
							 struct request_end *end)
{
	end->gave_up = true;
	return end_at(end, request->closing.client_at, PG_END_CLOSE, FATE_UNANSWERED);
}

static __always_inline enum request_fate judge_answered(const struct request *request, __u64 now,
							bool must_end, struct request_end *end)
{
	const __u32 steps = request->closing.steps;
	const __u64 replied_at = request->facts.replied_at;
	const bool is_quiet = now >= replied_at + QUIET_NS;

	if (!replied_at)
		return FATE_DROP;
	if (request->unconfirmed && !(steps & CLIENT_LISTENS)) {
		if (steps & CLIENT_GONE)
			return end_as_given_up(request, end);
		if (!is_quiet && !must_end)
			return FATE_OPEN;
	}
	if (request->stage == STAGE_COMPLETE || steps & (SERVER_CLOSED | CLIENT_GONE) || must_end ||
	    (request->stage == STAGE_MAY_END && is_quiet))
		return end_at(end, replied_at, PG_END_CLOSE, FATE_ANSWERED);
	return FATE_OPEN;
}

/* Bytes that nobody has read are a request only if the target was to read them, as one. */
static __always_inline bool unread_is_request(const struct request *request, __u64 now)
{
	const struct pg_listener *listener = listener_find(request->listener);

	if (!listener || listener->shared || request->continues)
		return false;
	if (request->closing.steps)
		return !request->may_be_goodbye;
	return now >=
	       earlier(request->window.start_ns + rule_slower_than(), request->window.deadline);
}

/* Without framing, only a reply shows that the clients of a listener expect any. */
static __always_inline bool may_expect_no_reply(const struct request *request)
{
	const struct pg_listener *listener =
		request->facts.inferred ? listener_find(request->listener) : NULL;

	return listener && !listener->has_replies;
}

/* Whether it has ended by NOW, and how. With IS_FINAL it must have. */
__noinline enum request_fate pg_judge_request(const struct request *request, __u64 now,
					      bool is_final, struct request_end *end)
{
	if (!request || !end)
		return FATE_OPEN;

	const struct closing *closing = &request->closing;
	const bool is_overdue = now >= request->window.deadline;
	const bool is_closed = closing->steps & SERVER_CLOSED;
	const bool must_end = is_final || is_overdue;

	end->gave_up = false;
	if (request->stage == STAGE_DROPPED)
		return FATE_DROP;
	if (request->is_spoilt)
		return end_at(end, now, PG_END_ABANDONED, FATE_ANSWERED);
	if (request->is_sending && !must_end && now < closing->client_at + QUIET_NS)
		return FATE_OPEN;
	if (is_answered(request))
		return judge_answered(request, now, must_end, end);
	if (request->stage != STAGE_SERVING || may_expect_no_reply(request)) {
		if (!must_end && !is_closed)
			return FATE_OPEN;
		if (request->stage == STAGE_UNSURE ||
		    (request->stage == STAGE_UNREAD && !unread_is_request(request, now)))
			return FATE_DROP;
		if (request->stage == STAGE_SERVING && is_closed)
			return FATE_NO_REPLIES;
	}
	/* Clients of the protocols with framing do not half-close. */
	if (client_left(closing) &&
	    (closing->steps & CLIENT_GONE || is_closed || (must_end && !request->facts.inferred)))
		return end_as_given_up(request, end);
	if (is_closed)
		return end_at(end, closing->server_at, PG_END_CLOSE, FATE_UNANSWERED);
	if (!must_end)
		return FATE_OPEN;
	/* A stream with no replies. Its connection is counted at its next read. */
	if (is_overdue && request->facts.inferred &&
	    request->window.excused_ns > config.lifetime_ns / 2)
		return FATE_DROP;
	return end_at(end, earlier(now, request->window.deadline),
		      is_overdue ? PG_END_TIMEOUT : shared.sweep.end, FATE_UNANSWERED);
}

/* Whether the client is what it has been waiting for since `client_from`. */
static __always_inline bool still_awaits_client(const struct request *request)
{
	struct sock *socket = (struct sock *)request->socket;

	return request->awaits_client && (request->facts.replied_at || request->closing.steps ||
					  !BPF_CORE_READ(socket, sk_receive_queue.qlen));
}

/* Completes its facts. Returns whether the rule wants it. */
__noinline bool pg_conclude_request(struct request *request, const struct request_end *end,
				    enum request_hook hook)
{
	struct pg_cpu *cpu = this_cpu();

	if (!request || !end || !cpu)
		return false;
	if (!request->labelled)
		pg_label_request(request, NULL, hook);
	if (request->rejected)
		return false;
	if (config.request_filter == PG_FILTER_NONE)
		cpu->matches[0]++;
	request->facts.gave_up = end->gave_up;

	const struct pg_listener *listener =
		request->window.cgroup.id ? NULL : listener_find(request->listener);

	if (listener)
		request->window.cgroup = listener->cgroup;
	if (still_awaits_client(request))
		pg_add_client_wait(request, request->client_from, end->time);

	const struct pg_followed *reader =
		is_answered(request) ? NULL : followed_find(request->reader);

	if (reader && reader->send_from > request->window.start_ns)
		pg_add_client_wait(request, reader->send_from, end->time);
	/* Without framing, a client's goodbye looks like the slow end of its request. */
	if (end->gave_up && request->facts.inferred && !request->facts.replied_at) {
		request->facts.client_wait_count = 0;
		request->window.excused_ns = 0;
	}
	request->window.times.unsampled =
		later(end->time, request->window.start_ns) - request->window.start_ns;
	request->window.since = later(end->time, request->window.start_ns);
	return true;
}

/* Frees or unlocks it. */
static __always_inline int end_request(void *ctx, struct request *request, enum request_fate fate,
				       const struct request_end *end, enum request_hook hook)
{
	struct pg_window *window = &request->window;

	request->hook = hook;
	if (fate == FATE_NO_REPLIES)
		count_as_unpaired(UNPAIRED_NO_REPLIES);
	if (fate >= FATE_ANSWERED && pg_conclude_request(request, end, hook)) {
		window_end(ctx, window, end->time, end->end);
		request_free(request);
		return 0;
	}
	if (config.scope != PG_SCOPE_THREAD && request->stage == STAGE_DROPPED) {
		window_send(ctx, window, find_successor(window), PG_DISCARD, PG_END_CLOSE);
		window->has_records = 0;
	}
	pg_drop_request(request, bpf_ktime_get_ns());
	return 0;
}
