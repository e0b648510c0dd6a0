#include "recorder/watcher.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/memory.h"

#define STOP_ID 0

static void *run(void *argument)
{
	struct watcher *watcher = argument;

	priority_take_watch(watcher->priority);
	for (;;) {
		struct epoll_event events[64];
		const int count = epoll_wait(watcher->epoll_fd, events, ARRAY_SIZE(events), -1);

		priority_review(watcher->priority, false);
		for (int i = 0; i < count; i++) {
			if (events[i].data.u64 == STOP_ID)
				return NULL;
			if (watcher->written - watcher->taken == WATCHER_BACKLOG)
				continue;
			watcher->ready[watcher->written % WATCHER_BACKLOG] = events[i].data.u64;
			watcher->written++;
			sem_post(watcher->wake);
		}
	}
}

static void close_descriptors(struct watcher *watcher)
{
	cleanup_fd(&watcher->epoll_fd);
	cleanup_fd(&watcher->stop_fd);
}

int watcher_start(struct watcher *watcher, struct priority *priority, sem_t *wake)
{
	struct epoll_event stop = {.events = EPOLLIN, .data.u64 = STOP_ID};
	int status;

	*watcher = (struct watcher){
		.priority = priority,
		.wake = wake,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	if (watcher->epoll_fd < 0 || watcher->stop_fd < 0 ||
	    epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, watcher->stop_fd, &stop))
		status = -errno;
	else
		status = -pthread_create(&watcher->thread, NULL, run, watcher);
	if (status)
		close_descriptors(watcher);
	else
		pthread_setname_np(watcher->thread, "pg-watch");
	return status;
}

void watcher_stop(struct watcher *watcher)
{
	eventfd_write(watcher->stop_fd, 1);
	pthread_join(watcher->thread, NULL);
	close_descriptors(watcher);
}

void watcher_watch(const struct watcher *watcher, int fd, uint64_t id, bool watched)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = id};

	epoll_ctl(watcher->epoll_fd, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, &event);
}

uint64_t watcher_take(struct watcher *watcher)
{
	if (watcher->taken == watcher->written)
		return 0;

	const uint64_t id = watcher->ready[watcher->taken % WATCHER_BACKLOG];

	watcher->taken++;
	return id;
}
