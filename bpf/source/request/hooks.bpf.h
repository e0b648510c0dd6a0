/*
 * The programs on the kernel's sockets. They run for every socket of the machine, so one that has
 * no storage of ours must leave at once.
 */
#pragma once

#include "marks.bpf.h"
#include "source/request/buffers.bpf.h"
#include "source/request/connection.bpf.h"
#include "source/request/counts.bpf.h"

/* So many arrivals at an unknown listener are stamped, in case the target proves to serve it. */
#define STAMPED_ARRIVALS 64

static __always_inline bool is_subflow(const struct tcp_sock *tcp)
{
	return tcp && bpf_core_field_exists(tcp->is_mptcp) && SOCKET_FIELD(tcp, is_mptcp);
}

static __always_inline struct connection *stored_connection(struct sock *socket, bool creates)
{
	static const struct connection blank;
	const __u64 address = (__u64)socket;

	if (!BY_ADDRESS)
		return bpf_sk_storage_get(&pg_connections, socket, NULL,
					  creates ? BPF_SK_STORAGE_GET_F_CREATE : 0);
	if (creates && socket_cookie(socket))
		bpf_map_update_elem(&pg_connections_at, &address, &blank, BPF_NOEXIST);
	return bpf_map_lookup_elem(&pg_connections_at, &address);
}

static __always_inline void delete_connection(struct sock *socket)
{
	if (BY_ADDRESS)
		bpf_map_delete_elem(&pg_connections_at, &(__u64){(__u64)socket});
	else
		bpf_sk_storage_delete(&pg_connections, socket);
}

static __always_inline struct connection *connection_of(struct sock *socket)
{
	struct connection *connection =
		BY_ADDRESS || has_storage(socket) ? stored_connection(socket, false) : NULL;

	if (!connection || !connection->is_ready)
		return NULL;
	if (BY_ADDRESS ? connection->cookie == cookie_at((__u64)socket)
		       : connection->epoch == requests.epoch)
		return connection;
	delete_connection(socket);
	return NULL;
}

__noinline int pg_start_connection(struct connection *connection, __u64 key, enum request_hook hook)
{
	const struct pg_listener *listener = listener_find(key);

	if (!connection || !listener)
		return 0;
	connection->listener = key;
	connection->pid = listener->pid;
	connection->epoch = requests.epoch;
	connection->last_slot = requests.slot_count ? connection->cookie % requests.slot_count : 0;
	if (config.request_filter == PG_FILTER_LISTENERS) {
		struct pg_request_values *values = LOOKUP(pg_request_values, hook);

		if (values)
			fill_values(values, listener, listener->text);
		connection->is_ignored = !pg_meets_condition(values);
	}
	return 0;
}

/* Counts it as lost if there is no memory for it. */
static __noinline struct connection *create_connection(struct sock *socket, __u64 listener,
						       enum request_hook hook)
{
	struct connection *connection = stored_connection(socket, true);
	struct tcp_sock *tcp = tcp_of(socket);

	/* Another CPU may have been creating it. */
	if (!connection)
		connection = stored_connection(socket, false);
	if (!connection) {
		__sync_fetch_and_add(&requests.missed, 1);
		return NULL;
	}
	if (connection->is_ready)
		return connection;
	connection->cookie = socket_cookie(socket);
	connection->socket = address_of(socket);
	if (tcp) {
		connection->sent = SOCKET_FIELD(tcp, write_seq);
		connection->read = SOCKET_FIELD(tcp, copied_seq);
	} else {
		connection->unix_sent_at = bpf_ktime_get_ns();
		connection->sent = connection->unix_sent_at >> 10;
	}
	pg_start_connection(connection, listener, hook);
	connection->is_ready = 1;
	return connection;
}

static __always_inline __u32 count_unix_sent(struct connection *connection)
{
	const struct stamp *stamp = stamp_find(STAMP_SEND, connection->cookie);

	if (stamp) {
		connection->unix_sent_at = stamp->time;
		connection->unix_sender = stamp->detail;
	}
	return connection->unix_sent_at >> 10;
}

static __always_inline __u32 count_sent(struct connection *connection, const struct tcp_sock *tcp)
{
	return tcp ? SOCKET_FIELD(tcp, write_seq) : count_unix_sent(connection);
}

/* The end of a TCP stream is in the queue too, and takes a sequence number. */
static __always_inline bool has_unread(struct sock *socket, const struct tcp_sock *tcp)
{
	if (!SOCKET_FIELD(socket, sk_receive_queue.qlen))
		return false;
	return !tcp ||
	       (__s32)(SOCKET_FIELD(tcp, rcv_nxt) - SOCKET_FIELD(tcp, copied_seq)) >
		       (__s32)(SOCKET_FIELD(socket, __sk_common.skc_flags) >> SOCK_DONE & 1);
}

static __always_inline int arrive(void *ctx, struct connection *connection, struct sock *socket,
				  bool may_start_timer)
{
	struct tcp_sock *tcp = tcp_of(socket);
	struct pg_cpu *cpu = this_cpu();

	if (!cpu || !has_requests_to_pair(connection) || connection->is_foreign ||
	    !has_unread(socket, tcp))
		return 0;

	const __u64 now = bpf_ktime_get_ns();
	const __u32 sent = count_sent(connection, tcp);

	connection->arrived_at = now;
	connection->sent_at_arrival = sent;
	if (connection->waiting)
		return 0;
	open_request(ctx, connection, now, sent);
	/* A unix socket has no lock that would keep its reader waiting until now. */
	if (!tcp && !SOCKET_FIELD(socket, sk_receive_queue.qlen))
		drop_handle(take_waiting(connection), now);
	if (may_start_timer)
		pace_alarm(ctx, cpu, now);
	else
		pace_later(ctx, cpu, now);
	return 0;
}

/* Only the oldest unread bytes are stamped. A reader on another CPU may just have taken them. */
static __always_inline void stamp_arrival(struct sock *socket, const struct tcp_sock *tcp)
{
	const __u64 cookie = socket_cookie(socket);
	const struct stamp *stamp = stamp_find(STAMP_ARRIVAL, cookie);
	const __u32 read = tcp ? SOCKET_FIELD(tcp, copied_seq) : 0;

	if (tcp ? !stamp || stamp->detail != read
		: SOCKET_FIELD(socket, sk_receive_queue.qlen) <= 1)
		stamp_now(STAMP_ARRIVAL, cookie, read);
}

/* SOCKET has no storage, and was or will be accepted. */
static __noinline struct connection *meet_socket(struct sock *socket, __u8 *cell)
{
	struct tcp_sock *tcp = tcp_of(socket);

	if (is_subflow(tcp))
		return NULL;
	if (*cell == CELL_IN_TARGET) {
		const __u64 listener = pg_find_listener(address_of(socket));

		if (listener)
			return create_connection(socket, listener, HOOK_ARRIVAL);
		other_socket_of(socket, true);
	} else if (*cell < STAMPED_ARRIVALS) {
		++*cell;
	}
	stamp_arrival(socket, tcp);
	return NULL;
}

static __always_inline __u8 *cell_of_unknown(struct sock *socket, struct unix_sock *local)
{
	if (local && !SOCKET_FIELD(local, addr))
		return NULL;

	__u8 *cell = listener_cell(local ? unix_cell(low_half(SOCKET_FIELD(local, addr)))
					 : SOCKET_FIELD(socket, __sk_common.skc_num));

	if (!cell || *cell == CELL_IN_TARGET)
		return cell;
	return (local || SOCKET_FIELD(socket, sk_max_ack_backlog)) &&
			       (*cell < STAMPED_ARRIVALS || !SOCKET_FIELD(socket, sk_socket))
		       ? cell
		       : NULL;
}

static __always_inline int data_ready(void *ctx, struct sock *socket, bool may_start_timer)
{
	if (!is_stream_socket(socket) ||
	    SOCKET_FIELD(socket, __sk_common.skc_state) == TCP_LISTEN || !shared.armed)
		return 0;

	struct unix_sock *local = is_unix(socket) ? unix_of(socket) : NULL;
	struct connection *connection = connection_of(socket);
	const __u64 server = local && !connection ? cookie_if_known(SOCKET_FIELD(local, peer)) : 0;

	/* Bytes that have reached a client have left its server. */
	if (server)
		stamp_now(STAMP_SEND, server, (__u32)bpf_get_current_pid_tgid());
	if (!connection) {
		struct other_socket *other =
			has_storage(socket) ? other_socket_of(socket, false) : NULL;

		if (other && other->is_peer && !other->answered_at)
			other->answered_at = bpf_ktime_get_ns();

		__u8 *cell = other ? NULL : cell_of_unknown(socket, local);

		connection = cell ? meet_socket(socket, cell) : NULL;
	}
	return connection ? arrive(ctx, connection, socket, may_start_timer) : 0;
}

SEC("tp_btf/sk_data_ready")
int pg_arrival(__u64 *ctx)
{
	return data_ready(ctx, (struct sock *)ctx[0], true);
}

SEC("fentry/sock_def_readable")
int pg_readable(__u64 *ctx)
{
	return data_ready(ctx, (struct sock *)ctx[0], true);
}

/* A process outside the target has read from it, or is replying to the target's request. */
__noinline int pg_disown_connection(struct connection *connection, bool sent)
{
	if (!connection || connection->is_foreign || (sent && !connection->serving))
		return 0;

	struct pg_listener *listener = listener_find(connection->listener);
	struct request *request = request_peek(connection->serving);

	if (listener)
		listener->shared = 1;
	if (request)
		request->is_spoilt = 1;
	connection->is_foreign = 1;
	connection->serving = 0;
	pg_forget_requests(connection, bpf_ktime_get_ns());
	return 0;
}

/* The call that has just moved SIZE bytes is the first that the target is seen to make on it. */
static __noinline struct connection *adopt_socket(struct sock *socket, struct transfer *transfer)
{
	const __u64 listener = add_listener(socket, bpf_get_current_task_btf());
	struct connection *connection = create_connection(socket, listener, transfer->hook);
	struct tcp_sock *tcp = tcp_of(socket);

	if (!connection)
		return NULL;

	const struct stamp *stamp = stamp_find(STAMP_ARRIVAL, connection->cookie);

	if (tcp && transfer->bytes.sent) {
		connection->sent = SOCKET_FIELD(tcp, write_seq) - transfer->bytes.size;
		connection->read = stamp ? stamp->detail : connection->read;
	} else if (tcp) {
		connection->read = SOCKET_FIELD(tcp, copied_seq) - transfer->bytes.size;
	}
	/* A read that takes the end of the stream too counts one more. */
	if (stamp && connection->read - (__u32)stamp->detail <= 1) {
		connection->arrived_at = stamp->time;
		connection->sent_at_arrival = connection->sent - (transfer->bytes.sent && !tcp);
		connection->has_leftover = 1;
		transfer->finds_arrival = 1;
	}
	return connection;
}

/* A socket pair has no peer with an address, and the scheduler follows it well enough. */
static __noinline int mark_peer(struct sock *socket, struct hook_scratch *scratch)
{
	const struct transfer *transfer = &scratch->transfer;
	struct unix_sock *local = unix_of(socket);
	struct sock *other_end = local ? SOCKET_FIELD(local, peer) : NULL;

	if (local && !BPF_CORE_READ((struct unix_sock *)other_end, addr))
		return 0;

	struct other_socket *peer = other_socket_of(socket, true);
	struct pg_mark_facts *facts = &scratch->mark;

	if (!peer)
		return 0;
	*facts = (struct pg_mark_facts){
		.kind = transfer->bytes.sent ? PG_MARK_PEER_SENT : PG_MARK_PEER_READ,
		.socket = address_of(socket),
		.arrived = peer->answered_at,
		.asked_at = peer->asked_at,
		.asked_by = peer->asked_by,
	};
	facts->token = facts->socket;
	peer->is_peer = 1;
	if (transfer->bytes.sent) {
		peer->asked_at = transfer->now;
		peer->asked_by = transfer->task.tid;
	}
	if (!SOCKET_FIELD(socket, sk_receive_queue.qlen))
		peer->answered_at = 0;
	return 0;
}

/* Whether a sender that does not block must now wait for room. */
static __always_inline bool is_full(struct sock *socket, const struct tcp_sock *tcp)
{
	struct socket *file = SOCKET_FIELD(socket, sk_socket);

	if (!(SOCKET_FIELD(file, flags) & 1 << SOCK_NOSPACE))
		return false;
	if (tcp ||
	    SOCKET_FIELD(socket, sk_wmem_alloc.refs.counter) < SOCKET_FIELD(socket, sk_sndbuf))
		return tcp;

	struct file *open_file = SOCKET_FIELD(file, file);

	return SOCKET_FIELD(open_file, f_flags) & O_NONBLOCK;
}

/* The hook of a send may run long after its bytes left, if they woke a client on this CPU. */
static __always_inline int read_socket(struct sock *socket, struct connection *connection,
				       struct transfer *transfer)
{
	struct tcp_sock *tcp = tcp_of(socket);

	transfer->sent = count_sent(connection, tcp);
	transfer->has_unread = has_unread(socket, tcp);
	transfer->is_closing = SOCKET_BITS(socket, sk_shutdown);
	transfer->is_full = transfer->bytes.sent && is_full(socket, tcp);
	transfer->left_at = transfer->now;
	/* The kernel's TLS gives the bytes in the clear, and counts them encrypted. */
	transfer->has_sequence = tcp && !SOCKET_FIELD(tcp, inet_conn.icsk_ulp_ops);
	if (tcp)
		transfer->read = SOCKET_FIELD(tcp, copied_seq);
	if (tcp && SOCKET_FIELD(tcp, snd_nxt) == SOCKET_FIELD(tcp, write_seq))
		transfer->left_at = earlier(SOCKET_FIELD(tcp, tcp_wstamp_ns), transfer->now);
	else if (!tcp && transfer->sent != connection->sent)
		transfer->left_at = connection->unix_sent_at;
	return 0;
}

static __always_inline int read_thread(struct hook_scratch *scratch)
{
	struct transfer *transfer = &scratch->transfer;
	struct task_struct *task = bpf_get_current_task_btf();
	struct pg_followed *followed = followed_current(transfer->now);

	transfer->blocked_from = 0;
	transfer->ran_from = 0;
	if (!followed)
		return 0;
	if (followed->send_from && followed->send_descriptor == descriptor_sent_to(task))
		transfer->blocked_from = followed->send_from;
	followed->send_from = 0;
	transfer->ran_from = followed->ran_from;
	transfer->woken_at = followed->woken_at;
	return 0;
}

/* Returns the connection, if it is one whose requests are the target's. */
static __always_inline struct connection *begin_transfer(struct sock *socket,
							 struct hook_scratch *scratch)
{
	struct transfer *transfer = &scratch->transfer;
	struct connection *connection = connection_of(socket);

	describe_task(&transfer->task, bpf_get_current_task_btf());
	transfer->now = bpf_ktime_get_ns();
	transfer->finds_arrival = !transfer->bytes.sent && transfer->bytes.size;
	scratch->piece_count = 0;
	scratch->to_settle = 0;
	scratch->handle = 0;
	scratch->mark.token = 0;
	if (connection && connection->is_foreign && !transfer->bytes.sent) {
		delete_connection(socket);
		connection = NULL;
	}
	if (!connection && transfer->bytes.size) {
		const struct other_socket *other = other_socket_of(socket, false);

		if ((other && other->is_peer) || !pg_is_server_socket(address_of(socket)))
			mark_peer(socket, scratch);
		else
			connection = adopt_socket(socket, transfer);
	}
	if (!connection || !has_requests_to_pair(connection) || connection->is_foreign)
		return NULL;
	if (!take_lock(&connection->lock, 0)) {
		__sync_fetch_and_add(&requests.missed, 1);
		return NULL;
	}
	connection->pid = transfer->task.pid;
	read_socket(socket, connection, transfer);
	if (transfer->bytes.sent)
		read_thread(scratch);
	return connection;
}

/* Bytes that a read left behind arrived with the newest, or before. Others had no hook. */
static __noinline int open_unless_waiting(void *ctx, struct connection *connection,
					  const struct transfer *transfer)
{
	const bool is_leftover = connection->has_leftover && connection->arrived_at;

	if (!connection->waiting && has_requests_to_pair(connection))
		open_request(ctx, connection, is_leftover ? connection->arrived_at : transfer->now,
			     is_leftover ? connection->sent_at_arrival : transfer->sent);
	return 0;
}

static __always_inline enum request_fate settle_request(struct request *request,
							struct hook_scratch *scratch)
{
	if (request->unconfirmed)
		poll_request(request, scratch->transfer.now);
	return pg_judge_request(request, scratch->transfer.now, false, &scratch->end);
}

static __noinline int settle(void *ctx, struct hook_scratch *scratch)
{
	struct request *request = request_lock(scratch->to_settle);

	if (!request)
		return 0;

	const enum request_fate fate = settle_request(request, scratch);

	if (fate == FATE_OPEN)
		request_unlock(request);
	else
		end_request(ctx, request, fate, &scratch->end, scratch->transfer.hook);
	return 0;
}

static __noinline int mark_transfer(void *ctx, struct hook_scratch *scratch)
{
	const __u64 now = scratch->transfer.now;
	struct pg_followed *followed = followed_current(now);

	if (!followed)
		return 0;
	if (scratch->handle)
		followed->late_at = scratch->late_at;
	mark(ctx, followed, &scratch->mark, now);
	return 0;
}

/*
 * The current task has read from SOCKET or sent on it, with RESULT. MESSAGE is the
 * call's struct msghdr, where the hook has it.
 */
static __always_inline int transfer(void *ctx, struct sock *socket, int result, int flags,
				    const void *message, bool has_message, enum request_hook hook)
{
	const bool sent = hook != HOOK_READ && hook != HOOK_UNIX_READ;

	if (!socket || !is_stream_socket(socket) || (result <= 0 && !has_storage(socket)) ||
	    (!sent && (result == -EAGAIN || flags & (MSG_PEEK | MSG_OOB | MSG_ERRQUEUE))) ||
	    !shared.armed)
		return 0;

	const __u32 pid = pid_of(bpf_get_current_task_btf());

	if (is_bystander(pid) || !current_in_target(pid)) {
		struct connection *foreign = result > 0 ? connection_of(socket) : NULL;

		return foreign ? pg_disown_connection(foreign, sent) : 0;
	}

	struct hook_scratch *scratch = LOOKUP(pg_hook_scratch, hook);

	if (!scratch)
		return 0;
	scratch->transfer.bytes =
		(struct protocol_bytes){.size = result > 0 ? result : 0, .sent = sent};
	scratch->transfer.error = result;
	scratch->transfer.hook = hook;
	locate_variables();

	struct connection *connection = begin_transfer(socket, scratch);

	if (connection) {
		/* Given a test of RESULT here, the verifier of 6.1 takes the calls for dead code.
		 */
		if (scratch->transfer.bytes.size && hook != HOOK_SENDPAGE && !(flags & MSG_TRUNC)) {
			pg_find_bytes(connection->socket, &scratch->transfer.bytes);
			if (has_message && !scratch->transfer.bytes.address)
				pg_find_bytes_before(address_of(message), &scratch->transfer.bytes);
		}
		if (scratch->transfer.finds_arrival && !connection->waiting)
			open_unless_waiting(ctx, connection, &scratch->transfer);
		feed_pieces(connection, scratch);
		if (!sent) {
			connection->has_leftover = SOCKET_FIELD(socket, sk_receive_queue.qlen) &&
						   has_unread(socket, tcp_of(socket));
			if (connection->has_leftover)
				open_unless_waiting(ctx, connection, &scratch->transfer);
		}
		unlock(&connection->lock, 0);
	}
	if (config.count_count && scratch->handle)
		pg_count_for_request(scratch->handle, sent);
	if (scratch->mark.token)
		mark_transfer(ctx, scratch);
	if (scratch->to_settle)
		settle(ctx, scratch);

	struct pg_cpu *cpu = this_cpu();

	if (cpu) {
		cpu->counts.probe_hits++;
		/* A label's own --after makes the reader's CPU watch too. */
		if (!pace_if_needed(ctx, cpu, scratch->transfer.now) && !sent &&
		    config.pacer == PG_PACER_TIMER)
			postpone_timer(cpu, scratch->transfer.now, rule_after() / 16);
	}
	return 0;
}

SEC("tp_btf/sock_recv_length")
int pg_read(__u64 *ctx)
{
	return transfer(ctx, (struct sock *)ctx[0], (int)ctx[1], (int)ctx[2], NULL, false,
			HOOK_READ);
}

SEC("tp_btf/sock_send_length")
int pg_send(__u64 *ctx)
{
	return transfer(ctx, (struct sock *)ctx[0], (int)ctx[1], 0, NULL, false, HOOK_SEND);
}

/* Before 6.3 the kernel has neither tracepoint. These functions are called through pointers. */

SEC("fexit/tcp_recvmsg")
int pg_tcp_read(__u64 *ctx)
{
	return transfer(ctx, (struct sock *)ctx[0], (int)ctx[5], (int)ctx[3], (void *)ctx[1], true,
			HOOK_READ);
}

SEC("fexit/tcp_sendmsg")
int pg_tcp_send(__u64 *ctx)
{
	return transfer(ctx, (struct sock *)ctx[0], (int)ctx[3], 0, (void *)ctx[1], true,
			HOOK_SEND);
}

SEC("fexit/unix_stream_recvmsg")
int pg_unix_read(__u64 *ctx)
{
	return transfer(ctx, ((struct socket *)ctx[0])->sk, (int)ctx[4], (int)ctx[3],
			(void *)ctx[1], true, HOOK_UNIX_READ);
}

SEC("fexit/unix_stream_sendmsg")
int pg_unix_send(__u64 *ctx)
{
	return transfer(ctx, ((struct socket *)ctx[0])->sk, (int)ctx[3], 0, (void *)ctx[1], true,
			HOOK_UNIX_SEND);
}

SEC("fexit/sock_sendpage")
int pg_sendpage(__u64 *ctx)
{
	struct socket *file = bpf_sock_from_file((struct file *)ctx[0]);

	return file ? transfer(ctx, file->sk, (int)ctx[6], 0, NULL, false, HOOK_SENDPAGE) : 0;
}

static __always_inline __u32 join_ports(__u16 client, __u16 server)
{
	return (__u32)server << 16 | client;
}

/* TCP's FIN does not say whether the client still listens. One on this machine shows it. */
static __always_inline void stamp_local_close(struct sock *socket)
{
	const __u16 server = bpf_ntohs(SOCKET_FIELD(socket, __sk_common.skc_dport));
	const bool listens = !(SOCKET_BITS(socket, sk_shutdown) & RCV_SHUTDOWN);

	if (cell_is_in_target(server))
		stamp_now(STAMP_TCP_CLOSE,
			  join_ports(SOCKET_FIELD(socket, __sk_common.skc_num), server),
			  listens ? CLIENT_LISTENS : CLIENT_GONE);
}

static __always_inline __u32 steps_at_fin(struct sock *socket, __u64 now)
{
	const struct stamp *stamp = stamp_find(
		STAMP_TCP_CLOSE, join_ports(bpf_ntohs(SOCKET_FIELD(socket, __sk_common.skc_dport)),
					    SOCKET_FIELD(socket, __sk_common.skc_num)));

	return stamp && now < stamp->time + QUIET_NS ? stamp->detail : CLIENT_FINISHED;
}

static __always_inline void note_listen(struct sock *socket)
{
	const __u32 pid = pid_of(bpf_get_current_task_btf());
	const __u64 key = current_in_target(pid) ? 0 : pg_find_listener(address_of(socket));
	struct pg_listener *listener = key ? listener_find(key) : NULL;

	if (listener)
		listener->shared = 1;
	else if (SOCKET_FIELD(socket, __sk_common.skc_num) && current_in_target(pid))
		add_listener(socket, bpf_get_current_task_btf());
}

SEC("tp_btf/inet_sock_set_state")
int pg_tcp_state(__u64 *ctx)
{
	struct sock *socket = BY_ADDRESS ? (void *)address_of((void *)ctx[0]) : (void *)ctx[0];
	const int before = (int)ctx[1], state = (int)ctx[2];
	struct tcp_sock *tcp = tcp_of(socket);

	if (!tcp)
		return 0;

	struct connection *connection = connection_of(socket);
	__u32 steps = 0;

	if (state == TCP_LISTEN)
		note_listen(socket);
	if (!connection && state == TCP_FIN_WAIT1)
		stamp_local_close(socket);
	if (!connection)
		return 0;

	const __u64 now = bpf_ktime_get_ns();

	if (state == TCP_CLOSE_WAIT)
		steps = steps_at_fin(socket, now);
	else if (state == TCP_CLOSE && SOCKET_FIELD(socket, sk_err))
		steps = CLIENT_GONE;
	else if (state == TCP_CLOSE && before == TCP_LAST_ACK)
		steps = CLIENT_LISTENS;
	else if (state == TCP_FIN_WAIT1 || state == TCP_LAST_ACK || state == TCP_CLOSE)
		steps = SERVER_CLOSED;
	if (!(steps & ~connection->closing.steps))
		return 0;
	if (!(connection->closing.steps & CLIENT_FINISHED))
		connection->sent_at_finish = SOCKET_FIELD(tcp, write_seq);
	pg_note_closing(&connection->closing, steps, now);
	return pg_tell_of_closing(
		connection, steps & CLIENT_GONE && SOCKET_FIELD(tcp, write_seq) != connection->sent,
		now);
}

static __always_inline int note_unix_close(struct sock *socket)
{
	struct unix_sock *local = socket ? unix_of(socket) : NULL;

	if (!local)
		return 0;

	const __u64 own = cookie_if_known(socket),
		    peer = cookie_if_known(SOCKET_FIELD(local, peer));

	if (own)
		stamp_now(STAMP_SERVER_CLOSE, own, 0);
	if (peer)
		stamp_now(STAMP_CLIENT_CLOSE, peer, 0);
	return 0;
}

/* No tracepoint tells of this. Where the kernel allows no fentry, the sweep finds it out. */
SEC("fentry/unix_release")
int pg_unix_close(__u64 *ctx)
{
	return note_unix_close(((struct socket *)ctx[0])->sk);
}
