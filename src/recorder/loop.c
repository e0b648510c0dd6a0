#include "recorder/loop.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "base/limits.h"
#include "base/map.h"
#include "base/memory.h"
#include "perf/cpus.h"
#include "recorder/priority.h"

#define TICK_ID 0
#define TICKS_PER_LOOK_AROUND 6

struct loop {
	int epoll_fd;
	int timer_fd;
	pthread_t thread;
	pthread_mutex_t lock;
	/* Events name clients by id, because one may be removed while the thread waits. */
	struct map clients;
	struct loop_client *first;
	uint64_t last_id;
	uint64_t ticks;
	uint64_t missed_ticks;
	struct priority priority;
	struct hotplug hotplug;
	uint64_t cpu_changes;
	bool stopping;
};

static void tick(struct loop *loop)
{
	uint64_t expirations;

	if (read(loop->timer_fd, &expirations, sizeof(expirations)) < 0)
		return;
	loop->missed_ticks += expirations - 1;
	if (++loop->ticks % TICKS_PER_LOOK_AROUND == 0 && hotplug_happened(&loop->hotplug))
		__atomic_fetch_add(&loop->cpu_changes, 1, __ATOMIC_RELAXED);
	for (struct loop_client *client = loop->first; client; client = client->next)
		client->tick(client);
}

static void *run(void *argument)
{
	struct loop *loop = argument;

	priority_take_lead(&loop->priority);
	for (bool stopping = false; !stopping;) {
		struct epoll_event events[64];
		const int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events), -1);

		/* Before the lock, whose holder may be starving. */
		if (count != 1 || events[0].data.u64 != TICK_ID ||
		    loop->ticks % TICKS_PER_LOOK_AROUND == 0)
			priority_review(&loop->priority, false);
		loop_lock(loop);
		for (int i = 0; i < count; i++) {
			struct loop_client *client = map_get(&loop->clients, events[i].data.u64);

			if (events[i].data.u64 == TICK_ID)
				tick(loop);
			else if (client)
				client->ready(client);
		}
		stopping = loop->stopping;
		loop_unlock(loop);
	}
	return NULL;
}

static int tick_in(const struct loop *loop, uint64_t ns)
{
	const struct itimerspec ticks = {timespec_of(LOOP_TICK_NS), timespec_of(ns)};

	return timerfd_settime(loop->timer_fd, 0, &ticks, NULL);
}

static void loop_free(struct loop *loop)
{
	cleanup_fd(&loop->epoll_fd);
	cleanup_fd(&loop->timer_fd);
	hotplug_close(&loop->hotplug);
	map_free(&loop->clients);
	free(loop);
}

int loop_start(struct loop **out, struct error *error)
{
	struct epoll_event event = {.events = EPOLLIN, .data.u64 = TICK_ID};
	struct loop *loop = xmalloc(sizeof(*loop));
	struct hotplug hotplug;
	int status;

	hotplug_open(&hotplug);
	*loop = (struct loop){
		.hotplug = hotplug,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (loop->epoll_fd < 0 || loop->timer_fd < 0 || tick_in(loop, LOOP_TICK_NS) ||
	    epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->timer_fd, &event))
		status = -errno;
	else if (!(status = priority_start(&loop->priority)) &&
		 (status = -pthread_create(&loop->thread, NULL, run, loop)))
		priority_stop(&loop->priority);
	if (status) {
		loop_free(loop);
		return error_with_remedy(error, status, "cannot start the draining thread");
	}
	pthread_setname_np(loop->thread, "pg-drain");
	*out = loop;
	return 0;
}

void loop_stop(struct loop *loop)
{
	if (!loop)
		return;
	loop_lock(loop);
	loop->stopping = true;
	tick_in(loop, 1);
	loop_unlock(loop);
	pthread_join(loop->thread, NULL);
	priority_stop(&loop->priority);
	loop_free(loop);
}

uint64_t loop_cpu_changes(struct loop *loop)
{
	return __atomic_load_n(&loop->cpu_changes, __ATOMIC_RELAXED);
}

void loop_lock(struct loop *loop)
{
	pthread_mutex_lock(&loop->lock);
}

void loop_unlock(struct loop *loop)
{
	pthread_mutex_unlock(&loop->lock);
}

void loop_fell_behind(struct loop *loop)
{
	priority_review(&loop->priority, true);
}

pid_t loop_thread(const struct loop *loop)
{
	return loop->priority.draining_thread;
}

uint64_t loop_missed_ticks(const struct loop *loop)
{
	return loop->missed_ticks;
}

bool loop_has_real_time(const struct loop *loop)
{
	return loop->priority.is_real_time;
}

struct loop_client *loop_clients(const struct loop *loop)
{
	return loop->first;
}

void loop_add(struct loop *loop, struct loop_client *client)
{
	client->id = ++loop->last_id;
	client->next = loop->first;
	loop->first = client;
	map_put(&loop->clients, client->id, client);
}

void loop_remove(struct loop *loop, const struct loop_client *client)
{
	struct loop_client **link = &loop->first;

	while (*link != client)
		link = &(*link)->next;
	*link = client->next;
	map_remove(&loop->clients, client->id);
}

void loop_watch(const struct loop *loop, const struct loop_client *client, int fd, bool watched)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.u64 = client->id};

	epoll_ctl(loop->epoll_fd, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, &event);
}
