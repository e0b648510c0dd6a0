/* What the causes of planted.c share. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

#include "workload.h"

struct cause {
	const char *name;
	void (*prepare)(void); /* once, before "ready"; may be NULL */
	void (*arm)(void);     /* before each slow request, outside its window; may be NULL */
	void (*suffer)(void);  /* inside it: the time that this takes is the planted time */
};

/* How long the culprit takes each time. */
static long unit_ns;

static inline void start_thread(void *(*function)(void *), const char *name)
{
	pthread_t thread;

	require(!pthread_create(&thread, NULL, function, NULL), name);
	pthread_setname_np(thread, name);
}

static inline void take(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		;
}

/*
 * A thread named "culprit" that, for each slow request, runs `acquire` before the request starts,
 * and `work` and `release` once it has. Either of the outer two may be NULL.
 */
static struct culprit {
	void (*acquire)(void);
	void (*work)(void);
	void (*release)(void);
	sem_t wanted, ready, started;
} culprit;

static inline void *run_culprit(void *unused)
{
	for (;;) {
		take(&culprit.wanted);
		if (culprit.acquire)
			culprit.acquire();
		sem_post(&culprit.ready);
		take(&culprit.started);
		culprit.work();
		if (culprit.release)
			culprit.release();
	}
	return unused;
}

static inline void start_culprit(void (*acquire)(void), void (*work)(void), void (*release)(void))
{
	culprit = (struct culprit){.acquire = acquire, .work = work, .release = release};
	sem_init(&culprit.wanted, 0, 0);
	sem_init(&culprit.ready, 0, 0);
	sem_init(&culprit.started, 0, 0);
	start_thread(run_culprit, "culprit");
}

/* A cause's `arm`. */
static inline void arm_culprit(void)
{
	sem_post(&culprit.wanted);
	take(&culprit.ready);
}

/* Its `suffer` calls this, and then waits. */
static inline void set_culprit_off(void)
{
	sem_post(&culprit.started);
}
