#include "recorder/loop.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/map.h"
#include "base/memory.h"
#include "os/cpus.h"
#include "os/limits.h"
#include "recorder/priority.h"

#define TICKS_PER_LOOK_AROUND 6
#define BACKLOG 1024
/* A ring that has waited this long, and is filling, shows that the draining thread is held up. */
#define PATIENCE_NS NS_PER_MS
#define STOP_ID 0 /* no client's */

struct loop {
	pthread_t draining_thread;
	pthread_t watching_thread;
	struct priority priority;
	int epoll_fd;
	int stop_fd;

	/* From the watching to the draining thread: ready clients' ids, and a post for each. */
	sem_t wake;
	_Atomic uint64_t written;
	_Atomic uint64_t taken;

	pthread_mutex_t lock;
	struct map clients; /* by id, because one may be removed while its id is in the queue */
	struct loop_client *first;
	uint64_t last_id;
	uint64_t ticks;
	uint64_t next_tick;
	uint64_t missed_ticks;
	struct hotplug hotplug;
	_Atomic uint64_t cpu_changes;
	bool stopping;

	uint64_t ready[BACKLOG];
};

/*
 * This thread does no work, so it can always run in real time, and it notices an overload even when
 * the draining thread gets no CPU.
 */
static void *watch(void *argument)
{
	struct loop *loop = argument;

	priority_take_watch(&loop->priority);
	for (uint64_t waiting_since = 0;;) {
		struct epoll_event events[64];
		const int count = epoll_wait(loop->epoll_fd, events, ARRAY_SIZE(events), -1);
		const uint64_t now = now_ns();

		if (loop->taken == loop->written)
			waiting_since = now;
		/* Niceness counts for nothing against a busy cgroup of greater weight. */
		priority_review(&loop->priority, now - waiting_since > PATIENCE_NS);
		for (int i = 0; i < count; i++) {
			if (events[i].data.u64 == STOP_ID)
				return NULL;
			if (loop->written - loop->taken == BACKLOG)
				continue;
			loop->ready[loop->written % BACKLOG] = events[i].data.u64;
			loop->written++;
			sem_post(&loop->wake);
		}
	}
}

/* One at a time, so that a stream of them holds up neither the tick nor the lock. */
static void serve_one(struct loop *loop)
{
	if (loop->taken == loop->written)
		return;

	struct loop_client *client = map_get(&loop->clients, loop->ready[loop->taken % BACKLOG]);

	if (client)
		client->ready(client);
	loop->taken++;
}

static void tick_if_due(struct loop *loop)
{
	const uint64_t now = now_ns();

	if (now < loop->next_tick)
		return;

	const uint64_t missed = (now - loop->next_tick) / LOOP_TICK_NS;

	loop->missed_ticks += missed;
	loop->next_tick += (missed + 1) * LOOP_TICK_NS;
	if (++loop->ticks % TICKS_PER_LOOK_AROUND == 0 && hotplug_happened(&loop->hotplug))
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

	priority_take_lead(&loop->priority);
	for (bool stopping = false; !stopping;) {
		const struct timespec deadline = deadline_of(loop->next_tick);

		sem_clockwait(&loop->wake, CLOCK_MONOTONIC, &deadline);
		/* Before the lock, whose holder may be starving. */
		if (loop->ticks % TICKS_PER_LOOK_AROUND == 0)
			priority_review(&loop->priority, false);
		loop_lock(loop);
		serve_one(loop);
		tick_if_due(loop);
		stopping = loop->stopping;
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
	struct epoll_event stop = {.events = EPOLLIN, .data.u64 = STOP_ID};

	loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	loop->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (loop->epoll_fd < 0 || loop->stop_fd < 0 ||
	    epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, loop->stop_fd, &stop))
		return -errno;

	int status = priority_start(&loop->priority);

	if (status)
		return status;
	status = -pthread_create(&loop->watching_thread, NULL, watch, loop);
	if (!status && (status = -pthread_create(&loop->draining_thread, NULL, run, loop)))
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
	map_free(&loop->clients);
	free(loop);
}

int loop_start(struct loop **out, struct error *error)
{
	struct loop *loop = xmalloc(sizeof(*loop));

	*loop = (struct loop){.lock = PTHREAD_MUTEX_INITIALIZER,
			      .next_tick = now_ns() + LOOP_TICK_NS};
	sem_init(&loop->wake, 0, 0);
	hotplug_open(&loop->hotplug);

	const int status = start_threads(loop);

	if (status) {
		loop_free(loop);
		return error_with_remedy(error, status, "cannot start the draining thread");
	}
	pthread_setname_np(loop->watching_thread, "pg-watch");
	pthread_setname_np(loop->draining_thread, "pg-drain");
	*out = loop;
	return 0;
}

void loop_stop(struct loop *loop)
{
	if (!loop)
		return;
	loop_lock(loop);
	loop->stopping = true;
	loop_unlock(loop);
	sem_post(&loop->wake);
	pthread_join(loop->draining_thread, NULL);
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

void loop_fell_behind(struct loop *loop)
{
	priority_review(&loop->priority, true);
}

struct loop_health loop_health(const struct loop *loop)
{
	return (struct loop_health){loop->priority.draining_thread, loop->missed_ticks,
				    loop->priority.is_real_time};
}
