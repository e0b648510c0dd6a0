/*
 * crowd MODE THREADS: many threads make windows from getppid() to getsid(). It starts at the first
 * go, stops at the second, and logs "total".
 *
 *   storm    back to back, on every CPU, each with a little work()
 *   gather   one each, all open at once
 *   relay    one each, a few thousand a second, never closed; no thread ends before the last opens
 *   churn    as many lines of short-lived threads, from before the first go; only those that start
 *            after it make a window, and log it
 */
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>

#include "workload.h"

static _Atomic bool started, stopping;
static _Atomic long windows;
static pthread_barrier_t start, all_open;
static pthread_attr_t small_stack;

PROBED static void work(void)
{
	burn(20000);
}

PROBED static void request(bool waits_for_all)
{
	syscall(SYS_getppid);
	if (waits_for_all)
		pthread_barrier_wait(&all_open);
	work();
	syscall(SYS_getsid, 0);
	windows++;
}

static void *storm(void *unused)
{
	static _Atomic int next;
	cpu_set_t allowed, one;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&one);
	for (int cpu = 0, index = next++ % CPU_COUNT(&allowed); index >= 0; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !index--)
			CPU_SET(cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
	pthread_barrier_wait(&start);
	while (!stopping)
		request(false);
	return unused;
}

static void *gather(void *unused)
{
	pthread_barrier_wait(&start);
	request(true);
	return unused;
}

static void *relay(void *unused)
{
	static pthread_mutex_t baton = PTHREAD_MUTEX_INITIALIZER;

	pthread_barrier_wait(&start);
	pthread_mutex_lock(&baton);
	syscall(SYS_getppid);
	sleep_ns(100 * US);
	pthread_mutex_unlock(&baton);
	pthread_barrier_wait(&all_open);
	windows++;
	return unused;
}

static void *live_briefly(void *unused)
{
	sleep_ns(MS);
	if (started) {
		request(false);
		log_event("window", "'time_ns': %ld", now_ns());
	}
	return unused;
}

static void *churn(void *unused)
{
	for (pthread_t thread; !stopping; pthread_join(thread, NULL))
		require(!pthread_create(&thread, &small_stack, live_briefly, NULL), "a thread");
	return unused;
}

int main(int argc, char **argv)
{
	require(argc == 3, "usage: crowd MODE THREADS");

	const long count = number_argument(argc, argv, 2, 1);
	void *(*const run)(void *) = !strcmp(argv[1], "storm")	  ? storm
				     : !strcmp(argv[1], "gather") ? gather
				     : !strcmp(argv[1], "relay")  ? relay
								  : churn;
	pthread_t *threads = calloc(count, sizeof(*threads));

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 65536);
	pthread_barrier_init(&start, NULL, run == churn ? 1 : count + 1);
	pthread_barrier_init(&all_open, NULL, count);
	for (long i = 0; i < count; i++)
		require(!pthread_create(&threads[i], &small_stack, run, NULL), "a thread");
	wait_for_go();
	started = true;
	pthread_barrier_wait(&start);
	wait_for_go();
	stopping = true;
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	log_event("total", "'windows': %ld", windows);
	free(threads);
	return 0;
}
