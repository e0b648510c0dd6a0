#include "recorder/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/memory.h"
#include "os/cpus.h"
#include "os/limits.h"
#include "os/wall_clock.h"
#include "recorder/priority.h"

#define TICKS_PER_LOOK_AROUND 6
/* A ring that has waited this long, and is filling, shows that the draining thread is held up. */
#define PATIENCE_NS NS_PER_MS

/* It lasts as long as the loop, so an event that comes after its release only wakes the next. */
struct waker {
	struct loop *loop;
	sem_t wake;
	atomic_bool is_claimed;
	_Atomic uint64_t events;
	_Atomic uint64_t served;
	uint64_t waiting_since; /* the watching thread's */
};

struct loop {
	pthread_t thread;
	pthread_t watching_thread;
	struct priority priority;
	int epoll_fd;
	int stop_fd;

	pthread_mutex_t lock;
	struct loop_client *first;
	uint64_t ticks;
	uint64_t next_tick;
	_Atomic uint64_t missed_ticks;
	size_t clock_steps;
	struct hotplug hotplug;
	_Atomic uint64_t cpu_changes;
	atomic_bool stopping;

	struct waker wakers[MAX_LEADERS]; /* the first is its own */
};

/*
 * This thread does no work, so it can always run in real time, and it notices an overload even when
 * a draining thread gets no CPU.
 */
static void *watch(void *argument)
{
	struct loop *loop = argument;

	priority_take_watch(&loop->priority);
	for (;;) {
		struct epoll_event events[64];
		const int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events), -1);
		const uint64_t now = now_ns();
		bool is_behind = false;

		for (int i = 0; i < count; i++) {
			struct waker *waker = events[i].data.ptr;

			if (!waker)
				return NULL;
			if (waker->events++ == waker->served)
				waker->waiting_since = now;
			is_behind |= now - waker->waiting_since > PATIENCE_NS;
			waker_wake(waker);
		}
		/* Niceness counts for nothing against a busy cgroup of greater weight. */
		priority_review(&loop->priority, is_behind);
	}
}

static void serve_clients(void *argument)
{
	const struct loop *loop = argument;

	for (struct loop_client *client = loop->first; client; client = client->next)
		if (client->ready)
			client->ready(client);
}

static void tick_if_due(struct loop *loop)
{
	const uint64_t now = now_ns();

	if (now < loop->next_tick)
		return;

	const uint64_t missed = (now - loop->next_tick) / LOOP_TICK_NS;
	const size_t clock_steps = wall_clock_review();
	const bool may_have_resumed = clock_steps != loop->clock_steps;

	loop->clock_steps = clock_steps;
	loop->missed_ticks += missed;
	loop->next_tick += (missed + 1) * LOOP_TICK_NS;
	if ((++loop->ticks % TICKS_PER_LOOK_AROUND == 0 || may_have_resumed) &&
	    hotplug_happened(&loop->hotplug))
		loop->cpu_changes++;
	for (struct loop_client *client = loop->first; client; client = client->next) {
		/* An idle client's tick is little but cache misses. */
		__builtin_prefetch(client->next);
		client->tick(client);
	}
}

static void *run(void *argument)
{
	struct loop *loop = argument;

	waker_adopt(loop_own_waker(loop));
	while (!loop->stopping) {
		const struct timespec deadline = deadline_of(loop->next_tick);

		sem_clockwait(&loop_own_waker(loop)->wake, CLOCK_MONOTONIC, &deadline);
		/* Before the lock, whose holder may be starving. */
		if (loop->ticks % TICKS_PER_LOOK_AROUND == 0)
			priority_review(&loop->priority, false);
		loop_lock(loop);
		waker_serve(loop_own_waker(loop), serve_clients, loop);
		tick_if_due(loop);
		loop_unlock(loop);
	}
	return NULL;
}

static void stop_watching(struct loop *loop)
{
	eventfd_write(loop->stop_fd, 1);
	pthread_join(loop->watching_thread, NULL);
}

static int start_threads(struct loop *loop)
{
	struct epoll_event stop = {.events = EPOLLIN, .data.ptr = NULL};

	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	loop->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (loop->epoll_fd < 0 || loop->stop_fd < 0 ||
	    epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->stop_fd, &stop))
		return -errno;

	int status = priority_start(&loop->priority);

	if (status)
		return status;
	status = -pthread_create(&loop->watching_thread, NULL, watch, loop);
	if (!status && (status = -pthread_create(&loop->thread, NULL, run, loop)))
		stop_watching(loop);
	if (status)
		priority_stop(&loop->priority);
	return status;
}

static void loop_free(struct loop *loop)
{
	cleanup_fd(&loop->epoll_fd);
	cleanup_fd(&loop->stop_fd);
	hotplug_close(&loop->hotplug);
	free(loop);
}

int loop_start(struct loop **out, struct error *error)
{
	struct loop *loop = xcalloc(1, sizeof(*loop));

	pthread_mutex_init(&loop->lock, NULL);
	loop->next_tick = now_ns() + LOOP_TICK_NS;
	for (struct waker *waker = loop->wakers; waker < loop->wakers + MAX_LEADERS; waker++) {
		waker->loop = loop;
		sem_init(&waker->wake, 0, 0);
	}
	loop_own_waker(loop)->is_claimed = true;
	hotplug_open(&loop->hotplug);

	const int status = start_threads(loop);

	if (status) {
		loop_free(loop);
		return error_with_remedy(error, status, "cannot start the event loop");
	}
	pthread_setname_np(loop->watching_thread, "pg-watch");
	pthread_setname_np(loop->thread, "pg-loop");
	*out = loop;
	return 0;
}

void loop_stop(struct loop *loop)
{
	if (!loop)
		return;
	loop->stopping = true;
	waker_wake(loop_own_waker(loop));
	pthread_join(loop->thread, NULL);
	stop_watching(loop);
	priority_stop(&loop->priority);
	loop_free(loop);
}

uint64_t loop_cpu_changes(struct loop *loop)
{
	return loop->cpu_changes;
}

void loop_lock(struct loop *loop)
{
	pthread_mutex_lock(&loop->lock);
}

void loop_unlock(struct loop *loop)
{
	pthread_mutex_unlock(&loop->lock);
}

struct loop_client *loop_clients(const struct loop *loop)
{
	return loop->first;
}

void loop_add(struct loop *loop, struct loop_client *client)
{
	client->next = loop->first;
	loop->first = client;
}

void loop_remove(struct loop *loop, const struct loop_client *client)
{
	struct loop_client **link = &loop->first;

	while (*link != client)
		link = &(*link)->next;
	*link = client->next;
}

struct waker *loop_own_waker(struct loop *loop)
{
	return loop->wakers;
}

struct waker *loop_claim_waker(struct loop *loop)
{
	for (struct waker *waker = loop->wakers; waker < loop->wakers + MAX_LEADERS; waker++)
		if (!atomic_exchange(&waker->is_claimed, true))
			return waker;
	return NULL;
}

static size_t number_of(const struct waker *waker)
{
	return waker - waker->loop->wakers;
}

void waker_release(struct waker *waker)
{
	priority_end_lead(&waker->loop->priority, number_of(waker));
	waker->is_claimed = false;
}

void waker_adopt(struct waker *waker)
{
	priority_take_lead(&waker->loop->priority, number_of(waker));
}

void waker_watch(struct waker *waker, int fd, bool watched)
{
	struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = waker};

	epoll_ctl(waker->loop->epoll_fd, watched ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, fd, &event);
}

void waker_wake(struct waker *waker)
{
	sem_post(&waker->wake);
}

void waker_wait(struct waker *waker)
{
	sem_wait(&waker->wake);
}

void waker_serve(struct waker *waker, void (*ready)(void *context), void *context)
{
	const uint64_t events = waker->events;

	if (events == waker->served)
		return;
	ready(context);
	waker->served = events;
}

void loop_fell_behind(struct loop *loop)
{
	priority_review(&loop->priority, true);
}

struct loop_health waker_health(const struct waker *waker)
{
	const struct loop *loop = waker->loop;

	return (struct loop_health){loop->priority.leaders[number_of(waker)], loop->missed_ticks,
				    loop->priority.is_real_time};
}
