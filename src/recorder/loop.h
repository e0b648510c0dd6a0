/*
 * The event loop that all recorders share: it waits for their rings, and gives them one tick. What
 * runs on its thread, or with its lock, must be quick. All else is for a drainer.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "os/clock.h"

/* Short enough to obey a write to a pinned enabler within 100 ms. */
#define LOOP_TICK_NS (80 * NS_PER_MS)

struct loop;

int loop_start(struct loop **out, struct error *error);
/* After its recorders are freed. NULL is allowed. */
void loop_stop(struct loop *loop);

/* Grows when a CPU has come or gone. */
uint64_t loop_cpu_changes(struct loop *loop);

/* Embed it. The callbacks run on the loop's thread, with the loop locked. */
struct loop_client {
	void (*ready)(struct loop_client *client); /* a descriptor of loop_own_waker() may be */
	void (*tick)(struct loop_client *client);
	struct loop_client *next;
};

/* Another thread locks the loop to touch what the callbacks use, and for the next three calls. */
void loop_lock(struct loop *loop);
void loop_unlock(struct loop *loop);

/* The first of them, or NULL. */
struct loop_client *loop_clients(const struct loop *loop);
void loop_add(struct loop *loop, struct loop_client *client);
void loop_remove(struct loop *loop, const struct loop_client *client);

/* What one thread sleeps on. None of these needs the loop's lock. */
struct waker;

struct waker *loop_own_waker(struct loop *loop);
/* NULL if there are too many. */
struct waker *loop_claim_waker(struct loop *loop);
/* Once its thread has ended. */
void waker_release(struct waker *waker);
/* The calling thread is the one that sleeps on it, and goes before the others under overload. */
void waker_adopt(struct waker *waker);
/* A descriptor that cannot be watched is still served at each tick. */
void waker_watch(struct waker *waker, int fd, bool watched);
void waker_wake(struct waker *waker);
void waker_wait(struct waker *waker);
/* Calls READY if one of its descriptors has been ready since the last call. */
void waker_serve(struct waker *waker, void (*ready)(void *context), void *context);

/* Records are waiting for the process, so that it should not wait for a CPU. */
void loop_fell_behind(struct loop *loop);

/* What explains a loss. */
struct loop_health {
	pid_t thread;
	uint64_t missed_ticks;
	bool has_real_time;
};

/* Of the loop, and the thread of WAKER. */
struct loop_health waker_health(const struct waker *waker);
