/*
 * The table of open requests. A connection may be freed unseen, so its request lives here, where
 * the sweep finds it, and the connection holds only a handle.
 */
#pragma once

#include "labels.bpf.h"

#define SLOT_ATTEMPTS 8
#define LAST_SLOT_ATTEMPTS 256
/* A few milliseconds. A holder takes a microsecond, unless its CPU is taken from it. */
#define LOCK_SPINS (1 << 20)

/* A handle has the slot's index above, and below it a count of the slot's uses. */
#define HANDLE_LOCKED 1ULL
#define HANDLE_UNWANTED 2ULL /* no window was to be opened */
#define HANDLE_LOST 4ULL     /* there was no room */
#define HANDLE_USE 8ULL

/* Programs that can interrupt each other, each with scratch buffers of its own. */
enum request_hook {
	HOOK_READ,
	HOOK_SEND,
	HOOK_UNIX_READ,
	HOOK_UNIX_SEND,
	HOOK_SENDPAGE,
	HOOK_ARRIVAL,
	HOOK_SWEEP,
	HOOK_COUNT,
};

enum request_stage {
	STAGE_UNREAD,
	STAGE_UNSURE, /* read, but perhaps a handshake */
	STAGE_SERVING,
	/* From here on, it ended with its last reply unless more follows. */
	STAGE_UNTIL_CLOSE,
	STAGE_MAY_END,
	STAGE_COMPLETE,
	STAGE_DROPPED, /* it was no request, and the loader must discard its samples */
};

enum closing_step {
	CLIENT_FINISHED = 1, /* it sends no more: TCP does not say whether it still listens */
	CLIENT_LISTENS = 2,
	CLIENT_GONE = 4,
	SERVER_CLOSED = 8,
};

struct closing {
	__u64 client_at; /* when it finished; or when it went, if it listened in between */
	__u64 server_at;
	__u32 steps;
};

struct lock {
	__u64 word; /* with HANDLE_LOCKED while it is held */
	__u64 cpu;  /* the holder's, plus 1 */
};

struct request {
	struct pg_window window;
	struct lock handle; /* 0 if the slot is free */
	__u32 reader;	    /* by the kernel's own id */
	__u32 uses;
	enum request_stage stage;
	enum request_hook hook; /* that is ending it */
	__u32 sent_at_arrival;	/* the connection's `sent` */
	__u32 sent_at_reply;
	__u8 continues;	     /* unread, it is more of the request before it */
	__u8 may_be_goodbye; /* unread, and just before the close */
	__u8 labelled;
	__u8 rejected;
	__u8 awaits_client;
	__u8 is_sending;  /* bytes have left, and their hook is yet to run */
	__u8 unconfirmed; /* some of the reply was sent to a client that may have gone */
	__u8 expects_more;
	__u8 is_spoilt; /* a part of it went unseen */
	__u64 socket;
	__u64 cookie;
	__u64 listener;
	__u64 late_at;
	__u64 client_from; /* since when it may have been waiting for the client, or 0 */
	struct closing closing;
	struct pg_request facts;
};

struct pg_requests_state requests;

DEFINE_MAP(pg_requests, ARRAY, __u32, struct request, 1, 0);
DEFINE_MAP(pg_listeners, LRU_HASH, __u64, struct pg_listener, PG_MAX_LISTENERS, 0);
DEFINE_MAP(pg_request_notes, PERCPU_ARRAY, __u32, struct pg_request_record, HOOK_COUNT, 0);

static __always_inline struct pg_listener *listener_find(__u64 key)
{
	return bpf_map_lookup_elem(&pg_listeners, &key);
}

static __always_inline __u32 index_of_handle(__u64 handle)
{
	return handle >> 32;
}

/* To be read or written without the lock. */
static __always_inline struct request *request_peek(__u64 handle)
{
	struct request *request =
		handle >= HANDLE_USE ? LOOKUP(pg_requests, index_of_handle(handle)) : NULL;

	if (!request || (request->handle.word & ~HANDLE_LOCKED) != handle)
		return NULL;
	/* Or the compiler may join the two tests in a way that the verifier cannot follow. */
	barrier_var(request);
	return request;
}

struct lock_attempt {
	const struct lock *lock;
	__u64 unlocked;
};

static long wait_for_lock(__u32 index, struct lock_attempt *attempt)
{
	const volatile struct lock *lock = attempt->lock;

	return lock->word != (attempt->unlocked | HANDLE_LOCKED) ||
	       lock->cpu == bpf_get_smp_processor_id() + 1;
}

static __always_inline bool lock_if_free(struct lock *lock, __u64 unlocked)
{
	if (__sync_val_compare_and_swap(&lock->word, unlocked, unlocked | HANDLE_LOCKED) !=
	    unlocked)
		return false;
	lock->cpu = bpf_get_smp_processor_id() + 1;
	return true;
}

__noinline bool pg_await_lock(struct lock *lock, __u64 unlocked)
{
	if (!lock)
		return false;

	struct lock_attempt attempt = {lock, unlocked};

	bpf_loop(LOCK_SPINS, wait_for_lock, &attempt, 0);
	return lock_if_free(lock, unlocked);
}

/* Fails if its word is another than UNLOCKED, or if this program has interrupted the holder. */
static __always_inline bool take_lock(struct lock *lock, __u64 unlocked)
{
	return lock_if_free(lock, unlocked) || pg_await_lock(lock, unlocked);
}

static __always_inline void unlock(struct lock *lock, __u64 word)
{
	lock->cpu = 0;
	barrier();
	*(volatile __u64 *)&lock->word = word;
}

/* NULL if it has ended. */
static __always_inline struct request *request_lock(__u64 handle)
{
	struct request *request = request_peek(handle);

	return request && take_lock(&request->handle, handle) ? request : NULL;
}

static __always_inline void request_unlock(struct request *request)
{
	unlock(&request->handle, request->handle.word & ~HANDLE_LOCKED);
}

static __always_inline void request_free(struct request *request)
{
	unlock(&request->handle, 0);
}

/* Returns the handle, locked, or 0. */
static __always_inline __u64 take_request_slot(__u32 index)
{
	struct request *request = LOOKUP(pg_requests, index);

	if (!request || request->handle.word || !lock_if_free(&request->handle, 0))
		return 0;
	request->uses = request->uses + HANDLE_USE ?: HANDLE_USE;
	request->window.key = make_key(KEY_REQUEST, index);
	request->handle.word = (__u64)index << 32 | request->uses | HANDLE_LOCKED;
	return request->handle.word;
}

static long try_request_slot(__u32 attempt, __u64 *handle)
{
	const __u32 count = requests.slot_count;
	__u32 index = bpf_get_prandom_u32() % (count ?: 1);

	if (attempt >= SLOT_ATTEMPTS && count < config.request_capacity &&
	    __sync_val_compare_and_swap(&requests.slot_count, count, count + 1) == count)
		index = count;
	*handle = take_request_slot(index);
	return *handle != 0;
}

/* The part in use grows only when it is crowded. */
__noinline __u64 pg_find_request_slot(void)
{
	__u64 handle = 0;

	bpf_loop(LAST_SLOT_ATTEMPTS, try_request_slot, &handle, 0);
	return handle;
}

/* The slot that a connection had LAST is warm. */
static __always_inline __u64 new_request(__u32 last)
{
	return take_request_slot(last) ?: pg_find_request_slot();
}

__noinline int pg_fill_request_record(struct pg_request_record *out, const struct request *request)
{
	if (!config.request_capacity || !out || !request)
		return 0;

	const struct pg_listener *listener = listener_find(request->listener);
	const struct pg_labelled_window *label =
		request->window.holds_label ? LOOKUP(pg_labels, request->window.key) : NULL;

	out->kind = PG_RECORD_REQUEST;
	out->request = request->facts;
	out->address[0] = 0;
	if (listener)
		bpf_probe_read_kernel(out->address, sizeof(out->address), listener->text);
	out->window.label_kind = PG_LABEL_NONE;
	if (label)
		bpf_probe_read_kernel(&out->window, sizeof(out->window), label);
	return 0;
}

static __always_inline long send_request_record(void *ctx, const struct pg_window *window,
						const struct pg_window_record *record)
{
	const struct request *request = LOOKUP(pg_requests, window->key & KEY_ID_MASK);
	struct pg_request_record *out = request ? LOOKUP(pg_request_notes, request->hook) : NULL;

	if (!out)
		return -ENOENT;
	pg_fill_request_record(out, request);
	out->window.record = *record;
	return bpf_perf_event_output(ctx, &pg_notes, BPF_F_CURRENT_CPU, out, sizeof(*out));
}
