#include "recorder/loop.h"

#include <pthread.h>

#include "os/limits.h"
#include "base/map.h"
#include "base/memory.h"
#include "os/cpus.h"
#include "recorder/watcher.h"

#define TICKS_PER_LOOK_AROUND 6

struct loop {
	pthread_t thread;
	pthread_mutex_t lock;
	sem_t wake;
	/* The watcher names clients by id, because one may be removed while the thread waits. */
	struct map clients;
	struct loop_client *first;
	uint64_t last_id;
	uint64_t ticks;
	uint64_t next_tick;
	uint64_t missed_ticks;
	struct priority priority;
	struct watcher watcher;
	struct hotplug hotplug;
	uint64_t cpu_changes;
	bool stopping;
};

static void tick_if_due(struct loop *loop)
{
	const uint64_t now = now_ns();

	if (now < loop->next_tick)
		return;

	const uint64_t missed = (now - loop->next_tick) / LOOP_TICK_NS;

	loop->missed_ticks += missed;
	loop->next_tick += (missed + 1) * LOOP_TICK_NS;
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
		const struct timespec deadline = deadline_of(loop->next_tick);

		sem_clockwait(&loop->wake, CLOCK_MONOTONIC, &deadline);
		/* Before the lock, whose holder may be starving. */
		if (loop->ticks % TICKS_PER_LOOK_AROUND == 0)
			priority_review(&loop->priority, false);
		loop_lock(loop);

		/* One at a time, so that a stream of them holds up neither the tick nor the lock.
		 */
		struct loop_client *client = map_get(&loop->clients, watcher_take(&loop->watcher));

		if (client)
			client->ready(client);
		tick_if_due(loop);
		stopping = loop->stopping;
		loop_unlock(loop);
	}
	return NULL;
}

static int start_threads(struct loop *loop)
{
	int status = priority_start(&loop->priority);

	if (status)
		return status;
	status = watcher_start(&loop->watcher, &loop->priority, &loop->wake);
	if (!status && (status = -pthread_create(&loop->thread, NULL, run, loop)))
		watcher_stop(&loop->watcher);
	if (status)
		priority_stop(&loop->priority);
	return status;
}

static void loop_free(struct loop *loop)
{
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
	loop_unlock(loop);
	sem_post(&loop->wake);
	pthread_join(loop->thread, NULL);
	watcher_stop(&loop->watcher);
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
	watcher_watch(&loop->watcher, fd, client->id, watched);
}
