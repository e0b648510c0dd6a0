/*
 * What an accepted connection's reads and sends do to its requests.
 *
 * Each hook runs after its call, so a thread may read the next request before the hook of the last
 * reply has run; and some reads have no hook. The socket's own counts give the true order. A hook
 * turns its call into pieces in that order, and feeds them to the protocol's parser.
 */
#pragma once

#include "marks.bpf.h"
#include "protocol/feed.h"
#include "source/request/request.bpf.h"

#define MAX_PIECES 8
#define EARLY_READS 128
#define EARLY_READ_SIZE 2048
/* Data that keeps coming for this long, from a client that never had a reply, is a stream. */
#define STREAM_NS 2000000000ULL
#define STREAM_READS 4
#define MAX_TALLY 255

/* A read that must wait for the hook of the send before it. */
struct early_read {
	__u64 arrival;
	__u64 time;
	struct pg_task task;
	__u32 size; /* or 0 */
	__u32 copied;
};

struct early_bytes {
	__u64 cookie;
	__u8 bytes[EARLY_READ_SIZE];
};

struct connection {
	struct lock lock;
	__u64 waiting; /* the handle of the oldest unread bytes, or 0; changed without the lock */
	__u64 serving; /* the handle of the request that has been read, or 0 */
	__u64 arrived_at; /* the newest bytes */
	__u64 replied_at;
	__u64 socket;
	__u64 cookie;
	__u64 listener;
	__u32 epoch;
	__u32 pid;
	__u32 last_slot;
	/* Counts of what was sent: TCP's sequence numbers, or for a unix socket the last send's
	 * microsecond. */
	__u32 sent; /* up to here the parser has been fed */
	__u32 sent_at_arrival;
	__u32 sent_at_reply;
	__u32 sent_at_finish;
	__u32 read; /* likewise, for TCP alone */
	__u32 unix_sender;
	__u64 unix_sent_at;
	__u8 is_ready;
	__u8 is_ignored;   /* by the rule's condition */
	__u8 is_foreign;   /* a process outside the target serves it */
	__u8 has_leftover; /* from its last read */
	__u8 has_requests;
	__u8 has_replies;
	__u8 is_inferred;
	__u8 reads; /* of the open request; these three stop at their maximum */
	__u8 parts; /* of its reply */
	__u8 usual_parts;
	struct closing closing;
	struct early_read early;
	struct protocol_state protocol;
};

/* What a hook knows of a read or a send, and of the socket just after it. */
struct transfer {
	struct protocol_bytes bytes;
	__s32 error;
	enum request_hook hook;
	__u64 now;
	__u64 left_at; /* when the bytes of a send did */
	__u32 sent;
	__u32 read;
	__u8 has_sequence; /* those two count bytes */
	__u8 has_unread;
	__u8 is_full; /* the sender must wait before it sends more */
	__u8 is_closing;
	__u8 finds_arrival; /* it shows that bytes arrived, whether or not that was seen */
	struct pg_task task;
	/* Of a send's thread. */
	__u64 blocked_from; /* when the send first slept, or 0 */
	__u64 ran_from;
	__u64 woken_at;
};

struct piece {
	struct protocol_bytes bytes;
	__u64 arrival; /* the handle that it takes over, or 0 */
	__u64 time;
	struct pg_task task; /* all 0 if unknown */
	__u32 is_own;	     /* it is the hook's own call */
};

struct hook_scratch {
	struct transfer transfer;
	struct piece pieces[MAX_PIECES];
	__u32 piece_count;
	__u32 next_piece;
	/* The results. */
	__u64 to_settle; /* the handle of a request that may have ended, or 0 */
	__u64 handle;	 /* of the request that the call was for, or 0 */
	__u64 late_at;
	struct pg_mark_facts mark; /* with no token if there is none */
	struct request_end end;
	struct protocol_scratch protocol;
};

DEFINE_MAP(pg_connections, SK_STORAGE, int, struct connection, 0, BPF_F_NO_PREALLOC);
DEFINE_MAP(pg_connections_at, HASH, __u64, struct connection, MOST_SOCKETS_BY_ADDRESS,
	   BPF_F_NO_PREALLOC);
DEFINE_MAP(pg_early_bytes, ARRAY, __u32, struct early_bytes, EARLY_READS, 0);
DEFINE_MAP(pg_hook_scratch, PERCPU_ARRAY, __u32, struct hook_scratch, HOOK_COUNT, 0);

static __always_inline bool comes_after(__u32 a, __u32 b)
{
	return (__s32)(a - b) > 0;
}

static __always_inline bool has_requests_to_pair(const struct connection *connection)
{
	return !connection->is_ignored && connection->protocol.phase != PROTOCOL_UNPAIRED;
}

static __always_inline void drop_handle(__u64 handle, __u64 now)
{
	struct request *request = request_lock(handle);

	if (request)
		pg_drop_request(request, now);
}

/* TASK is the current one, or shares the socket with it. */
static __always_inline void window_name(struct pg_window *window, const struct pg_task *task)
{
	note_cgroup(&window->cgroup, bpf_get_current_task_btf());
	window->pid = task->pid;
	window->tid = task->tid;
	__builtin_memcpy(window->comm, task->comm, sizeof(window->comm));
}

/* Readies a request for window_open(). Returns its handle, which is locked if it has a slot. */
__noinline __u64 pg_prepare_request(struct connection *connection, __u32 sent)
{
	if (!connection || !triggers_decide() || connection->closing.steps & SERVER_CLOSED)
		return HANDLE_UNWANTED;

	const __u64 handle = new_request(connection->last_slot);
	struct request *request = handle ? LOOKUP(pg_requests, index_of_handle(handle)) : NULL;
	const struct protocol_state *protocol = &connection->protocol;

	if (!request)
		return HANDLE_LOST;
	connection->last_slot = index_of_handle(handle);
	request->window.pid = connection->pid;
	request->window.tid = 0;
	request->window.comm[0] = 0;
	request->window.cgroup.id = 0;
	request->window.cpu = bpf_get_smp_processor_id();
	request->window.scope = config.scope;
	request->stage = STAGE_UNREAD;
	request->sent_at_arrival = sent;
	request->continues = protocol->phase == PROTOCOL_RECEIVING ||
			     protocol->phase == PROTOCOL_UNSURE ||
			     (protocol->phase == PROTOCOL_SERVING && protocol->inferred);
	request->may_be_goodbye =
		protocol->kind == PROTOCOL_TLS || protocol->kind == PROTOCOL_POSTGRES;
	request->labelled = 0;
	request->rejected = 0;
	request->awaits_client = 0;
	request->is_sending = 0;
	request->unconfirmed = 0;
	request->expects_more = 0;
	request->is_spoilt = 0;
	request->reader = 0;
	request->socket = connection->socket;
	request->cookie = connection->cookie;
	request->listener = connection->listener;
	request->late_at = PG_NEVER;
	request->client_from = 0;
	request->closing = connection->closing;
	__builtin_memset(&request->facts, 0, __builtin_offsetof(struct pg_request, client_waits));
	return handle;
}

/* Bytes that arrived at TIME are the oldest unread ones. Whether they are a request, a read tells.
 */
static __noinline int open_request(void *ctx, struct connection *connection, __u64 time, __u32 sent)
{
	struct pg_cpu *cpu = this_cpu();
	__u64 handle = pg_prepare_request(connection, sent);
	struct request *request =
		handle & HANDLE_LOCKED ? LOOKUP(pg_requests, index_of_handle(handle)) : NULL;

	handle &= ~HANDLE_LOCKED;
	if (request && cpu && window_open(ctx, cpu, &request->window, time)) {
		pg_pace_request(request, time);
		request_unlock(request);
	} else if (request) {
		request_free(request);
		handle = HANDLE_UNWANTED;
	}
	if (__sync_val_compare_and_swap(&connection->waiting, 0, handle))
		drop_handle(handle, time);
	return 0;
}

static __always_inline __u64 take_waiting(struct connection *connection)
{
	return __sync_lock_test_and_set(&connection->waiting, 0);
}

/* Tells both of the connection's requests. If one is busy, the sweep will read the socket. */
__noinline int pg_tell_of_closing(struct connection *connection, bool is_sending, __u64 now)
{
	if (!connection)
		return 0;
	for (int i = 0; i < 2; i++) {
		struct request *request =
			request_lock(i ? connection->waiting : connection->serving);

		if (!request)
			continue;
		copy_closing(&request->closing, &connection->closing);
		request->is_sending |= !i && is_sending;
		pg_pace_request(request, now);
		request_unlock(request);
	}
	return 0;
}

/* Its requests are not the target's, or cannot be told apart. */
__noinline int pg_forget_requests(struct connection *connection, __u64 now)
{
	if (!connection)
		return 0;
	drop_handle(take_waiting(connection), now);
	drop_handle(connection->serving, now);
	drop_handle(connection->early.arrival, now);
	connection->serving = 0;
	connection->early = (struct early_read){};
	return 0;
}

/* The hook's call was for REQUEST. */
static __always_inline void note_turn(struct hook_scratch *scratch, const struct request *request)
{
	scratch->handle = request->handle.word & ~HANDLE_LOCKED;
	scratch->late_at = request->late_at;
	scratch->mark = (struct pg_mark_facts){
		.kind = scratch->transfer.bytes.sent ? PG_MARK_REQUEST_SENT : PG_MARK_REQUEST_READ,
		.token = request->window.token,
		.arrived = request->window.start_ns,
	};
}

static __always_inline struct piece *add_piece(struct hook_scratch *scratch, bool sent,
					       __u64 address, __u32 size)
{
	struct piece *piece = &scratch->pieces[scratch->piece_count++ % MAX_PIECES];

	*piece = (struct piece){.bytes = {.address = address, .size = size, .sent = sent},
				.time = scratch->transfer.now};
	return piece;
}

/* Another connection may have taken the room, and the parser must then do without the bytes. */
__noinline int pg_add_early_read(struct connection *connection, struct hook_scratch *scratch)
{
	if (!connection || !scratch)
		return 0;

	struct early_read *early = &connection->early;
	const struct early_bytes *room = LOOKUP(pg_early_bytes, connection->cookie % EARLY_READS);
	const __u32 copied = room && room->cookie == connection->cookie ? early->copied : 0;
	struct piece *piece = add_piece(scratch, false, copied ? address_of(room->bytes) : 0,
					copied ?: early->size);

	piece->arrival = early->arrival;
	piece->time = early->time;
	piece->task = early->task;
	if (copied && copied < early->size)
		add_piece(scratch, false, 0, early->size - copied);
	*early = (struct early_read){};
	return 0;
}

__noinline int pg_hold_early_read(struct connection *connection, struct hook_scratch *scratch)
{
	if (!connection || !scratch)
		return 0;

	const struct transfer *transfer = &scratch->transfer;
	struct early_bytes *room = LOOKUP(pg_early_bytes, connection->cookie % EARLY_READS);
	struct iovec first = {(void *)transfer->bytes.address, transfer->bytes.size};

	if (transfer->bytes.vectors && (__s64)transfer->bytes.address < 0)
		bpf_probe_read_kernel(&first, sizeof(first), (void *)transfer->bytes.address);
	else if (transfer->bytes.vectors)
		bpf_probe_read_user(&first, sizeof(first), (void *)transfer->bytes.address);

	const __u64 size =
		clamp_size(earlier(first.iov_len, transfer->bytes.size), EARLY_READ_SIZE);

	connection->early = (struct early_read){take_waiting(connection), transfer->now,
						transfer->task, transfer->bytes.size, 0};
	if (room && first.iov_base) {
		__sync_lock_test_and_set(&room->cookie, connection->cookie);
		if (!bpf_probe_read_user(room->bytes, size, first.iov_base))
			connection->early.copied = size;
	}

	const struct request *request = request_peek(connection->early.arrival);

	if (request)
		note_turn(scratch, request);
	return 0;
}

static __always_inline void add_own_piece(struct hook_scratch *scratch, __u64 arrival)
{
	const struct transfer *transfer = &scratch->transfer;

	scratch->pieces[scratch->piece_count++ % MAX_PIECES] = (struct piece){
		transfer->bytes, arrival, transfer->bytes.sent ? transfer->left_at : transfer->now,
		transfer->task, true};
}

/* A close counts as a byte. */
static __always_inline __s32 unseen_bytes(const struct transfer *transfer, __u32 counted, __u32 fed)
{
	const __s32 bytes = (__s32)(counted - fed);

	return !transfer->has_sequence || (bytes == 1 && transfer->is_closing) ? 0 : bytes;
}

static __always_inline void plan_read(struct connection *connection, struct hook_scratch *scratch)
{
	const struct transfer *transfer = &scratch->transfer;
	const __s32 unseen_send = unseen_bytes(transfer, transfer->sent, connection->sent);
	const __s32 unseen_read =
		unseen_bytes(transfer, transfer->read - transfer->bytes.size, connection->read);
	const bool is_sending = transfer->has_sequence
					? unseen_send > 0
					: transfer->sent != connection->sent &&
						  connection->unix_sender != transfer->task.tid;

	if (unseen_read < 0)
		return;
	connection->read = transfer->read;
	if (is_sending && !connection->early.size && !unseen_read) {
		pg_hold_early_read(connection, scratch);
		return;
	}
	if (unseen_send > 0)
		add_piece(scratch, true, 0, unseen_send)->time = transfer->left_at;
	connection->sent = transfer->sent;
	if (connection->early.size)
		pg_add_early_read(connection, scratch);
	if (unseen_read)
		add_piece(scratch, false, 0, unseen_read)->arrival = take_waiting(connection);
	add_own_piece(scratch, take_waiting(connection));
}

/* Whether bytes were read, as by splice(), that had arrived before this send and had no hook. */
static __always_inline bool follows_unseen_read(const struct connection *connection,
						const struct transfer *transfer)
{
	const struct protocol_state *protocol = &connection->protocol;

	if (!connection->waiting || (protocol->phase == PROTOCOL_SERVING && !protocol->inferred))
		return false;
	if (transfer->has_sequence ? unseen_bytes(transfer, transfer->read, connection->read) <= 0
				   : transfer->has_unread)
		return false;

	const struct request *waiting = request_peek(connection->waiting);

	return comes_after(transfer->sent,
			   waiting ? waiting->sent_at_arrival : connection->sent_at_arrival);
}

static __always_inline void plan_send(struct connection *connection, struct hook_scratch *scratch)
{
	const struct transfer *transfer = &scratch->transfer;
	const __s32 unseen_send =
		unseen_bytes(transfer, transfer->sent - transfer->bytes.size, connection->sent);

	if (unseen_send > 0) {
		add_piece(scratch, true, 0, unseen_send)->time = connection->arrived_at;
		if (connection->early.size)
			pg_add_early_read(connection, scratch);
	}
	if (follows_unseen_read(connection, transfer)) {
		const __u32 size = transfer->has_sequence ? transfer->read - connection->read : 1;

		connection->read = transfer->read;
		add_piece(scratch, false, 0, size)->arrival = take_waiting(connection);
	}
	if (unseen_send >= 0)
		add_own_piece(scratch, 0);
	else if (comes_after(transfer->sent, connection->sent))
		add_piece(scratch, true, 0, transfer->sent - connection->sent);
	connection->sent = transfer->sent;
	if (connection->early.size)
		pg_add_early_read(connection, scratch);
}

/* The open request, if any, ended with the last byte that was sent. */
static __always_inline void complete_request(struct connection *connection,
					     struct hook_scratch *scratch)
{
	struct request *request = request_lock(connection->serving);

	if (request) {
		request->stage = STAGE_COMPLETE;
		pg_pace_request(request, scratch->transfer.now);
		request_unlock(request);
		scratch->to_settle = connection->serving;
	}
	connection->serving = 0;
}

static __always_inline void note_reply(struct connection *connection)
{
	struct pg_listener *listener =
		connection->has_replies ? NULL : listener_find(connection->listener);

	connection->has_replies = 1;
	if (listener)
		listener->has_replies = 1;
}

/* A send that had no room waits for the client, and one that failed otherwise shows that it left.
 */
static __always_inline void take_failed_send(struct connection *connection,
					     struct hook_scratch *scratch)
{
	const struct transfer *transfer = &scratch->transfer;
	struct request *request = request_lock(connection->serving);

	if (!request)
		return;
	note_reply(connection);
	request->is_sending = 0;
	if (transfer->blocked_from)
		pg_add_client_wait(request, transfer->blocked_from,
				   request->closing.client_at ?: transfer->woken_at);
	if (transfer->error == -EAGAIN && !request->awaits_client) {
		request->awaits_client = 1;
		request->client_from = transfer->now;
	} else if (transfer->error != -EAGAIN) {
		request->unconfirmed |= connection->protocol.kind != PROTOCOL_TLS;
		scratch->to_settle = connection->serving;
	}
	pg_pace_request(request, transfer->now);
	request_unlock(request);
}

__noinline int pg_plan_pieces(struct connection *connection, struct hook_scratch *scratch)
{
	if (!connection || !scratch)
		return 0;

	const struct transfer *transfer = &scratch->transfer;

	if (transfer->is_closing) {
		if (!(connection->closing.steps & CLIENT_FINISHED))
			connection->sent_at_finish = transfer->sent;
		pg_poll_closing(&connection->closing, connection->socket, connection->cookie,
				transfer->now);
		pg_tell_of_closing(connection, false, transfer->now);
	}
	if (connection->protocol.phase == PROTOCOL_MAY_END && connection->replied_at != PG_NEVER &&
	    transfer->now >= connection->replied_at + QUIET_NS &&
	    !(transfer->bytes.sent && transfer->blocked_from)) {
		complete_request(connection, scratch);
		protocol_fell_quiet(&connection->protocol);
	}
	if (!transfer->bytes.size && transfer->bytes.sent)
		take_failed_send(connection, scratch);
	else if (transfer->bytes.size && transfer->bytes.sent)
		plan_send(connection, scratch);
	else if (transfer->bytes.size)
		plan_read(connection, scratch);
	return 0;
}

static __always_inline const struct piece *current_piece(const struct hook_scratch *scratch)
{
	return &scratch->pieces[scratch->next_piece % MAX_PIECES];
}

static __always_inline int take_read(struct request *request, const struct hook_scratch *scratch,
				     __u64 arrived)
{
	const struct piece *piece = current_piece(scratch);

	if (piece->is_own && !request->facts.replied_at)
		window_watch_goroutine(&request->window, pg_calling_goroutine(piece->task.pid, 0),
				       piece->time);
	if (request->stage != STAGE_UNREAD) {
		if (request->client_from)
			pg_add_client_wait(request, request->client_from, arrived);
		return 0;
	}
	request->stage = STAGE_UNSURE;
	request->facts.read_at = piece->task.tid ? piece->time : request->window.start_ns;
	request->facts.reader = piece->task;
	request->reader = piece->is_own ? bpf_get_current_pid_tgid() : 0;
	request->window.cpu = bpf_get_smp_processor_id();
	if (piece->task.tid)
		window_name(&request->window, &piece->task);
	return 0;
}

static __always_inline int take_reply(struct connection *connection, struct request *request,
				      const struct hook_scratch *scratch)
{
	const struct transfer *transfer = &scratch->transfer;
	const struct piece *piece = current_piece(scratch);
	struct pg_request *facts = &request->facts;
	const __u64 time = later(piece->time, later(facts->replied_at, facts->read_at));

	if (request->awaits_client && facts->replied_at &&
	    connection->protocol.phase != PROTOCOL_RECEIVING)
		pg_add_client_wait(request, request->client_from, time);
	facts->replied_at = time;
	facts->status = connection->protocol.status;
	request->sent_at_reply = transfer->sent;
	request->unconfirmed |= transfer->has_sequence &&
				connection->closing.steps & CLIENT_FINISHED &&
				comes_after(transfer->sent, connection->sent_at_finish);
	if (!piece->is_own)
		return 0;
	/* A hand-over between goroutines is left to the threads' own marks. */
	if (request->window.goroutine &&
	    request->window.goroutine !=
		    pg_calling_goroutine(piece->task.pid, request->window.goroutine))
		window_forget_goroutine(&request->window);
	if (transfer->blocked_from)
		pg_add_client_wait(request, transfer->blocked_from,
				   earlier(transfer->woken_at, time));
	window_name(&request->window, &piece->task);
	facts->ran_from = transfer->ran_from;
	return 0;
}

/* Goes by the parser's phase, after a piece. */
static __always_inline void set_stage(const struct connection *connection, struct request *request,
				      const struct hook_scratch *scratch)
{
	const struct protocol_state *protocol = &connection->protocol;
	const struct piece *piece = current_piece(scratch);
	const bool is_full = piece->bytes.sent && scratch->transfer.is_full;

	request->facts.inferred = protocol->inferred;
	request->is_sending = 0;
	request->expects_more = connection->parts < connection->usual_parts;
	request->awaits_client =
		is_full || (protocol->phase == PROTOCOL_RECEIVING && !scratch->transfer.has_unread);
	/* Without framing, only more of the request shows that the client had not finished. */
	request->client_from = request->awaits_client || protocol->phase == PROTOCOL_UNSURE ||
					       (protocol->inferred && !request->facts.replied_at)
				       ? piece->time
				       : 0;
	if (protocol->phase == PROTOCOL_MAY_END && !is_full)
		request->stage = STAGE_MAY_END;
	else if (protocol->phase == PROTOCOL_MAY_END || protocol->phase == PROTOCOL_UNTIL_CLOSE)
		request->stage = STAGE_UNTIL_CLOSE;
	else if (protocol_in_window(protocol))
		request->stage = STAGE_SERVING;
}

static __always_inline void note_request(struct connection *connection)
{
	const bool is_inferred = connection->protocol.inferred;

	if (connection->has_requests && connection->is_inferred >= is_inferred)
		return;

	struct pg_listener *listener = listener_find(connection->listener);

	connection->has_requests = 1;
	connection->is_inferred |= is_inferred;
	if (listener) {
		listener->has_requests = 1;
		listener->inferred |= is_inferred;
	}
}

/* Without framing: why the reads and sends do not alternate as requests and replies, if so. */
static __always_inline enum protocol_unpaired find_disorder(const struct connection *connection,
							    const struct piece *piece, __u32 events)
{
	if (!connection->protocol.inferred || piece->bytes.sent)
		return UNPAIRED_NONE;
	if (events & PROTOCOL_BEGAN) {
		const struct request *arrival = request_peek(piece->arrival);

		return arrival && events & PROTOCOL_ENDED_EARLIER &&
				       comes_after(connection->sent_at_reply,
						   arrival->sent_at_arrival)
			       ? UNPAIRED_NOT_ALTERNATING
			       : UNPAIRED_NONE;
	}
	if (connection->protocol.phase != PROTOCOL_SERVING || connection->reads < STREAM_READS ||
	    connection->serving < HANDLE_USE)
		return UNPAIRED_NONE;

	const struct request *serving = request_peek(connection->serving);

	return !serving || (!connection->has_replies && connection->protocol.kind != PROTOCOL_TLS &&
			    piece->time > serving->window.start_ns + STREAM_NS)
		       ? UNPAIRED_NO_REPLIES
		       : UNPAIRED_NONE;
}

/* Keeps the connection's own account of its open request. Returns EVENTS, with any that it adds. */
__noinline __u32 pg_follow_connection(struct connection *connection, struct hook_scratch *scratch,
				      __u32 events)
{
	if (!connection || !scratch)
		return 0;

	const struct piece *piece = current_piece(scratch);
	const enum protocol_unpaired disorder = find_disorder(connection, piece, events);

	if (disorder && protocol_give_up(&connection->protocol, disorder))
		events |= PROTOCOL_CANNOT_PAIR;
	if (events & PROTOCOL_ENDED_EARLIER)
		complete_request(connection, scratch);
	if (events & PROTOCOL_CANNOT_PAIR)
		count_as_unpaired(connection->protocol.unpaired);
	if (events & PROTOCOL_BEGAN) {
		connection->usual_parts = connection->parts;
		connection->parts = 0;
		connection->reads = 0;
	}
	if (piece->arrival && connection->reads < MAX_TALLY)
		connection->reads++;
	if (events & PROTOCOL_ANSWERED) {
		note_reply(connection);
		note_request(connection);
		connection->parts += connection->parts < MAX_TALLY;
		connection->sent_at_reply = scratch->transfer.sent;
		/* A send buffer that is full keeps the rest back, for however long. */
		connection->replied_at =
			scratch->transfer.is_full ? PG_NEVER : scratch->transfer.now;
	}
	return events;
}

/* Acts on what the parser made of the current piece. */
__noinline int pg_take_events(struct connection *connection, struct hook_scratch *scratch,
			      __u32 events)
{
	struct pg_cpu *cpu = this_cpu();

	if (!connection || !scratch || !cpu)
		return 0;
	events = pg_follow_connection(connection, scratch, events);

	const struct piece *piece = current_piece(scratch);
	const struct protocol_state *protocol = &connection->protocol;
	const __u64 now = scratch->transfer.now;
	const struct request *arrival = request_peek(piece->arrival);
	const __u64 arrived = arrival ? arrival->window.start_ns : 0;
	const bool has_ended = events & PROTOCOL_ENDED;
	const bool goes_on = protocol_in_window(protocol) || protocol->phase == PROTOCOL_UNSURE;

	if (!connection->serving && (events & PROTOCOL_BEGAN || protocol->phase == PROTOCOL_UNSURE))
		connection->serving = piece->arrival ?: HANDLE_LOST;
	else if (arrival)
		drop_handle(piece->arrival, now);
	if (events & PROTOCOL_BEGAN && connection->serving == HANDLE_LOST)
		COUNT(cpu, windows_lost);

	const __u64 handle = connection->serving;
	struct request *request = request_lock(handle);

	if (has_ended || !goes_on)
		connection->serving = 0;
	if (!request) {
		request = request_peek(handle);
		if (request)
			request->is_spoilt = 1;
		return 0;
	}
	if (!has_ended && !goes_on) {
		pg_drop_request(request, now);
		return 0;
	}
	if (!piece->bytes.sent)
		take_read(request, scratch, arrived);
	if (events & PROTOCOL_SHAPED)
		pg_label_request(request, &scratch->protocol.shape, scratch->transfer.hook);
	else if (events & PROTOCOL_BEGAN && protocol->phase != PROTOCOL_RECEIVING)
		pg_label_request(request, NULL, scratch->transfer.hook);
	if (events & PROTOCOL_ANSWERED)
		take_reply(connection, request, scratch);
	copy_closing(&request->closing, &connection->closing);
	set_stage(connection, request, scratch);
	if (has_ended) {
		request->stage = STAGE_COMPLETE;
		request->awaits_client = 0;
		scratch->to_settle = handle;
	}
	pg_pace_request(request, now);
	if (piece->is_own && (!piece->bytes.sent || events & PROTOCOL_ANSWERED))
		note_turn(scratch, request);
	request_unlock(request);
	return 0;
}

/* Readies the parser's scratch for the next piece. Returns whether there is one. */
static __always_inline bool next_piece(const struct connection *connection,
				       struct hook_scratch *scratch, __u32 index)
{
	if (index >= scratch->piece_count)
		return false;
	scratch->next_piece = index;
	scratch->protocol.bytes = current_piece(scratch)->bytes;
	scratch->protocol.bytes.connection = connection->cookie;
	return true;
}

/* Inlined into its program, since the parser's calls go nearly as deep as the verifier allows. */
static __always_inline void feed_pieces(struct connection *connection, struct hook_scratch *scratch)
{
	pg_plan_pieces(connection, scratch);
	for (__u32 i = 0; i < MAX_PIECES && next_piece(connection, scratch, i); i++)
		pg_take_events(connection, scratch,
			       pg_protocol_feed(&connection->protocol, &scratch->protocol));
}
