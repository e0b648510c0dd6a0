#include "recorder/drainer.h"

#include <errno.h>

#include "base/memory.h"
#include "os/limits.h"

/* On the loop's thread, which waits for no drainer. */
static void offer_tick(struct loop_client *client)
{
	struct drainer *drainer = container_of(client, struct drainer, client);

	if (drainer->owes_tick) {
		drainer->missed_ticks++;
		return;
	}
	drainer->ticks++;
	/* One that is locked is at work, and so not idle. */
	if (!pthread_mutex_trylock(&drainer->lock)) {
		const bool wants_tick = drainer->wants_tick(drainer);

		drainer_unlock(drainer);
		if (!wants_tick)
			return;
	}
	drainer->owes_tick = true;
	waker_wake(drainer->waker);
}

static void serve_ready(void *argument)
{
	struct drainer *drainer = argument;

	drainer->ready(drainer);
}

static void *run(void *argument)
{
	struct drainer *drainer = argument;

	waker_adopt(drainer->waker);
	for (waker_wait(drainer->waker); !drainer->stopping; waker_wait(drainer->waker)) {
		drainer_lock(drainer);
		waker_serve(drainer->waker, serve_ready, drainer);
		if (atomic_exchange(&drainer->owes_drain, false))
			drainer->ready(drainer);
		if (drainer->owes_tick) {
			drainer->tick(drainer);
			drainer->owes_tick = false;
		}
		drainer_unlock(drainer);
	}
	return NULL;
}

int drainer_start(struct drainer *drainer, struct loop *loop, struct error *error)
{
	drainer->loop = loop;
	drainer->client.tick = offer_tick;
	pthread_mutex_init(&drainer->lock, NULL);
	drainer->waker = loop_claim_waker(loop);
	if (!drainer->waker)
		return error_set(error, -EAGAIN, "too many rules are running, or still stopping");

	const int status = -pthread_create(&drainer->thread, NULL, run, drainer);

	if (status) {
		waker_release(take(drainer->waker));
		return error_with_remedy(error, status, "cannot start the draining thread");
	}
	pthread_setname_np(drainer->thread, "pg-drain");
	loop_lock(loop);
	loop_add(loop, &drainer->client);
	loop_unlock(loop);
	return 0;
}

void drainer_stop(struct drainer *drainer)
{
	if (!drainer->waker)
		return;
	loop_lock(drainer->loop);
	loop_remove(drainer->loop, &drainer->client);
	loop_unlock(drainer->loop);
	drainer->stopping = true;
	waker_wake(drainer->waker);
	pthread_join(drainer->thread, NULL);
	waker_release(take(drainer->waker));
}

void drainer_lock(struct drainer *drainer)
{
	pthread_mutex_lock(&drainer->lock);
}

void drainer_unlock(struct drainer *drainer)
{
	pthread_mutex_unlock(&drainer->lock);
}

void drainer_wake(struct drainer *drainer)
{
	if (!atomic_exchange(&drainer->owes_drain, true))
		waker_wake(drainer->waker);
}

void drainer_watch(const struct drainer *drainer, int fd, bool watched)
{
	waker_watch(drainer->waker, fd, watched);
}

struct loop_health drainer_health(const struct drainer *drainer)
{
	struct loop_health health = waker_health(drainer->waker);

	health.missed_ticks += drainer->missed_ticks;
	return health;
}
