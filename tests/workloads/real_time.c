/*
 * real_time PRIORITY REQUESTS [MS [CROWDS]]: a real-time thread, pinned to the last of its CPUs.
 * Each request spins for 1 ms, sleeps for 50 us and spins for MS, or 20. Logs the CPU time of the
 * long spins. If it CROWDS, it first leaves more softirq work than the kernel does at once.
 */
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sched.h>
#include <sys/socket.h>

#include "workload.h"

static long long_spin_ns, crowds;

/* Softirqs that are still pending after 2 ms go to ksoftirqd, as under emulation these are. */
static void wake_ksoftirqd(void)
{
	static char datagrams[60000];
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);
	const int segment = 1000;
	const int fd = socket(AF_INET, SOCK_DGRAM, 0);

	require(!bind(fd, (struct sockaddr *)&address, size) &&
			!getsockname(fd, (struct sockaddr *)&address, &size) &&
			!connect(fd, (struct sockaddr *)&address, size) &&
			!setsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment, sizeof(segment)),
		"a loopback socket");
	for (int i = 0; i < 50; i++)
		require(send(fd, datagrams, sizeof(datagrams), 0) > 0, "send");
	close(fd);
}

PROBED static void before_sleep(void)
{
	spin(MS);
}

PROBED static long after_sleep(void)
{
	return spin(long_spin_ns);
}

PROBED static long request(void)
{
	before_sleep();
	sleep_ns(50 * US);
	if (crowds)
		wake_ksoftirqd();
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
	long_spin_ns = number_argument(argc, argv, 3, 20) * MS;
	crowds = number_argument(argc, argv, 4, 0);
	wait_for_go();
	for (long left = number_argument(argc, argv, 2, 10); left; left--) {
		total += request();
		/* Long enough that the events are stopped. */
		sleep_ns(15 * MS);
	}
	log_event("total", "'after_sleep': %ld", total);
	return 0;
}
