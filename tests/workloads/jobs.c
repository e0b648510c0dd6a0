/*
 * jobs STEP...: jobs that begin() on the main thread. Its steps:
 *   begin:N, finish:N   on the main thread         sleep:MS, wait  for a time; for the test
 *   give:N:MS           the worker spends MS on job N and finishes it, while the main thread waits
 *   fork                a child does the steps up to "exit", while the main thread waits
 *   many:COUNT:US       so many jobs, numbered from 0, each of which sleeps for US
 *   flood:COUNT         so many jobs with no time between, numbered from 1000000
 * A job's name is its number, after a hundred bytes that all names share.
 */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>

#include "workload.h"

#define NAME_SIZE 128

struct order {
	long job;
	long ms;
};

static int orders[2];
static int results[2];

PROBED static void begin(long job, const char *name)
{
	__asm__ volatile("" : : "r"(job), "r"(name) : "memory");
}

PROBED static void finish(const char *name, long job)
{
	__asm__ volatile("" : : "r"(job), "r"(name) : "memory");
}

PROBED static void do_job(long ms)
{
	spin(ms * MS);
}

static void mark(const char *event, long job)
{
	char name[NAME_SIZE];

	/* What follows the terminator differs between the two. */
	memset(name, *event, sizeof(name));
	snprintf(name, sizeof(name), "%0100d%ld", 0, job);

	const long before = now_ns();

	if (*event == 'b')
		begin(job, name);
	else
		finish(name, job);
	log_event(event, "'job': %ld, 'before_ns': %ld, 'after_ns': %ld", job, before, now_ns());
}

static void *work(void *unused)
{
	for (struct order order; read(orders[0], &order, sizeof(order)) == sizeof(order);) {
		do_job(order.ms);
		mark("finish", order.job);
		require(write(results[1], "", 1) == 1, "write");
	}
	return unused;
}

static void give(struct order order)
{
	char done;

	require(write(orders[1], &order, sizeof(order)) == sizeof(order), "write");
	require(read(results[0], &done, 1) == 1, "read");
}

static void run_many(long first, long count, long us)
{
	for (long job = first; job < first + count; job++) {
		begin(job, us ? "many" : "flood");
		if (us)
			sleep_ns(us * US);
		finish("", job);
	}
}

int main(int argc, char **argv)
{
	pthread_t worker;

	require(!pipe(orders) && !pipe(results), "pipe");
	require(!pthread_create(&worker, NULL, work, NULL), "pthread_create");
	wait_for_go();
	for (int i = 1; i < argc; i++) {
		char *step = argv[i];
		const char *name = strsep(&step, ":");
		const long number = step ? strtol(step, &step, 10) : 0;
		const long second = step && *step ? strtol(step + 1, NULL, 10) : 0;

		if (!strcmp(name, "begin") || !strcmp(name, "finish")) {
			mark(name, number);
		} else if (!strcmp(name, "sleep")) {
			sleep_ns(number * MS);
		} else if (!strcmp(name, "wait")) {
			wait_for_go();
		} else if (!strcmp(name, "give")) {
			give((struct order){number, second});
		} else if (!strcmp(name, "many")) {
			run_many(0, number, second);
		} else if (!strcmp(name, "flood")) {
			run_many(1000000, number, 0);
		} else if (!strcmp(name, "exit")) {
			_exit(0);
		} else if (!strcmp(name, "fork") && fork()) {
			wait(NULL);
			while (strcmp(argv[i], "exit") != 0)
				i++;
		}
	}
	return 0;
}
