/*
 * overload THREADS MS: from the go, for so long, each thread makes a window of 50 us, in request()
 * and from getppid() to getsid(), and then sleeps for 1 ms. It logs "total".
 */
#include <pthread.h>
#include <sys/syscall.h>

#include "workload.h"

static _Atomic long windows, end;
static int start[2];

PROBED static void request(void)
{
	syscall(SYS_getppid);
	for (const long until = now_ns() + 50 * US; now_ns() < until;)
		burn(500);
	syscall(SYS_getsid, 0);
}

static void *serve(void *unused)
{
	char nothing;

	require(!read(start[0], &nothing, sizeof(nothing)), "the start");
	for (; now_ns() < end; windows++) {
		request();
		sleep_ns(MS);
	}
	return unused;
}

int main(int argc, char **argv)
{
	require(argc == 3 && !pipe(start), "usage: overload THREADS MS");

	const long count = number_argument(argc, argv, 1, 1);
	const long duration = number_argument(argc, argv, 2, 0) * MS;
	pthread_t *threads = calloc(count, sizeof(*threads));
	pthread_attr_t small_stack;

	pthread_attr_init(&small_stack);
	pthread_attr_setstacksize(&small_stack, 65536);
	for (long i = 0; i < count; i++)
		require(!pthread_create(&threads[i], &small_stack, serve, NULL), "a thread");
	wait_for_go();

	const long cpu_before = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	end = now_ns() + duration;
	close(start[1]);
	for (long i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	log_event("total", "'windows': %ld, 'cpu_ns': %ld, 'wall_ns': %ld", windows,
		  clock_ns(CLOCK_PROCESS_CPUTIME_ID) - cpu_before, now_ns() - (end - duration));
	free(threads);
	return 0;
}
