/* One recorder's draining thread. However long a step of it takes, it holds up no other. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "recorder/loop.h"

/* Embed it, and set the callbacks. They run with the drainer locked. */
struct drainer {
	/* On the loop's thread, so that an idle recorder's sleeps on. It makes no system call. */
	bool (*wants_tick)(struct drainer *drainer);
	void (*tick)(struct drainer *drainer);
	void (*ready)(struct drainer *drainer);

	struct loop *loop;
	struct loop_client client;
	struct waker *waker;
	pthread_t thread;
	pthread_mutex_t lock;
	atomic_bool owes_tick;
	atomic_bool owes_drain;
	atomic_bool stopping;
	_Atomic uint64_t ticks; /* of the loop; they stand still while the thread hangs */
	_Atomic uint64_t missed_ticks;
};

int drainer_start(struct drainer *drainer, struct loop *loop, struct error *error);
/* Not with it locked. It need not have started. */
void drainer_stop(struct drainer *drainer);

/* Another thread locks it to touch what the callbacks use, before the loop if it needs both. */
void drainer_lock(struct drainer *drainer);
void drainer_unlock(struct drainer *drainer);

/* Has ready() called soon. From any thread. */
void drainer_wake(struct drainer *drainer);
/* ready() is also called whenever a watched descriptor is. */
void drainer_watch(const struct drainer *drainer, int fd, bool watched);
struct loop_health drainer_health(const struct drainer *drainer);
