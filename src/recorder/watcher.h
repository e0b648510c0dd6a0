/*
 * The thread that waits for the rings. It does no work, so it can always run in real time, and it
 * notices an overload even when the draining thread gets no CPU.
 */
#pragma once

#include "recorder/priority.h"

#define WATCHER_BACKLOG 1024

struct watcher {
	pthread_t thread;
	struct priority *priority;
	sem_t *wake;
	int epoll_fd;
	int stop_fd;
	/* A queue with one writer and one reader. */
	uint64_t ready[WATCHER_BACKLOG];
	_Atomic uint64_t written;
	_Atomic uint64_t taken;
};

/* It posts WAKE once for each id to take. Returns 0 or a negative errno. */
int watcher_start(struct watcher *watcher, struct priority *priority, sem_t *wake);
void watcher_stop(struct watcher *watcher);

/* ID is not 0. */
void watcher_watch(const struct watcher *watcher, int fd, uint64_t id, bool watched);
/* The id of a descriptor that became ready, or 0. Those past the backlog are left out. */
uint64_t watcher_take(struct watcher *watcher);
