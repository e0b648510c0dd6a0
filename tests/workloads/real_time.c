/*
 * real_time PRIORITY REQUESTS: a real-time thread, pinned to the last of its CPUs. Each request
 * spins for 1 ms, sleeps for 50 us and spins for 20 ms. Logs the CPU time of the long spins.
 */
#include <sched.h>

#include "workload.h"

PROBED static void before_sleep(void)
{
	spin(MS);
}

PROBED static long after_sleep(void)
{
	return spin(20 * MS);
}

PROBED static long request(void)
{
	before_sleep();
	sleep_ns(50 * US);
	return after_sleep();
}

int main(int argc, char **argv)
{
	const struct sched_param priority = {.sched_priority = number_argument(argc, argv, 1, 50)};
	cpu_set_t cpus;
	long total = 0;

	require(!sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
	for (int cpu = 0; CPU_COUNT(&cpus) > 1; cpu++)
		CPU_CLR(cpu, &cpus);
	require(!sched_setaffinity(0, sizeof(cpus), &cpus), "sched_setaffinity");
	require(!sched_setscheduler(0, SCHED_FIFO, &priority), "sched_setscheduler");
	wait_for_go();
	for (long left = number_argument(argc, argv, 2, 10); left; left--) {
		total += request();
		/* Long enough that the events are stopped. */
		sleep_ns(15 * MS);
	}
	log_event("total", "'after_sleep': %ld", total);
	return 0;
}
