/*
 * relay: 1,000 threads hand a few batons round, and each does 50 us of work with one. For each line
 * "SHAPE COUNT" on stdin it makes COUNT hand-overs, and logs how long they took. Meanwhile the main
 * thread waits in request(): once if SHAPE is "long", and else for 1,000 hand-overs at a time.
 */
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#include "workload.h"

#define THREADS 1000
#define BATONS 4
#define WORK_NS (50 * US)

static sem_t batons[THREADS];
static sem_t done;
static long hand_overs_left;
static long batons_in_play;
static long rounds_of_work;

static void *run(void *argument)
{
	sem_t *own = argument;

	while (!sem_wait(own)) {
		burn(rounds_of_work);
		if (__atomic_sub_fetch(&hand_overs_left, 1, __ATOMIC_RELAXED) >= BATONS)
			sem_post(&batons[(own - batons + 1) % THREADS]);
		else if (!__atomic_sub_fetch(&batons_in_play, 1, __ATOMIC_ACQ_REL))
			sem_post(&done);
	}
	return NULL;
}

PROBED static void request(long hand_overs)
{
	hand_overs_left = hand_overs;
	batons_in_play = BATONS;
	for (long i = 0; i < BATONS; i++)
		sem_post(&batons[i * THREADS / BATONS]);
	sem_wait(&done);
}

static void calibrate(void)
{
	const long rounds = 10000000;
	const long start = cpu_ns();

	burn(rounds);
	rounds_of_work = rounds * WORK_NS / (cpu_ns() - start);
}

int main(void)
{
	char line[64];
	pthread_t thread;

	calibrate();
	for (long i = 0; i < THREADS; i++)
		require(!sem_init(&batons[i], 0, 0) &&
				!pthread_create(&thread, NULL, run, &batons[i]),
			"a thread");
	sem_init(&done, 0, 0);
	log_event("ready", "'time_ns': %ld", now_ns());
	while (fgets(line, sizeof(line), stdin)) {
		const long count = strtol(line + strcspn(line, " "), NULL, 10);
		const long at_a_time = strncmp(line, "long", strlen("long")) ? THREADS : count;
		const long start = now_ns();

		for (long made = 0; made < count; made += at_a_time)
			request(at_a_time);
		log_event("done", "'ns': %ld", now_ns() - start);
	}
	return 0;
}
