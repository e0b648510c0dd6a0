/*
 * rhythm MODE MS [PERIOD_US]: strictly periodic requests, back to back, for MS of CPU time. Each
 * goes round first(), second() and third(). Logs how much of the work was in each.
 *
 *   calls   they send a datagram, count, and receive it, in tens of microseconds;
 *           the work is the time of the rounds that nothing interrupted
 *   clock   they take 60, 30 and 10% of each PERIOD_US by the clock; the work is readings of it
 */
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

#include "workload.h"

#define ROUNDS 20

static bool by_clock;
static int loopback;
static long period_ns;
static long totals[3];

/* Spins while the clock is between these percentages of a period. */
PROBED static long keep_time(int part, long from, long until)
{
	long now, percent;

	do {
		now = now_ns();
		percent = now % period_ns * 100 / period_ns;
		totals[part]++;
	} while (percent >= from && percent < until);
	return now;
}

static void connect_to_self(void)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof(address);

	loopback = socket(AF_INET, SOCK_DGRAM, 0);
	require(!bind(loopback, (struct sockaddr *)&address, size) &&
			!getsockname(loopback, (struct sockaddr *)&address, &size) &&
			!connect(loopback, (struct sockaddr *)&address, size),
		"a loopback socket");
}

/* Each returns when it ended. */
PROBED static long first(void)
{
	if (by_clock)
		return keep_time(0, 0, 60);
	require(send(loopback, "x", 1, 0) == 1, "send");
	return now_ns();
}

PROBED static long second(void)
{
	if (by_clock)
		return keep_time(1, 60, 90);
	burn(80000);
	return now_ns();
}

PROBED static long third(void)
{
	char byte;

	if (by_clock)
		return keep_time(2, 90, 100);
	require(recv(loopback, &byte, 1, 0) == 1, "recv");
	return now_ns();
}

PROBED static void request(void)
{
	static long shortest = SECOND;
	long start = now_ns();

	for (int round = 0; round < ROUNDS; round++) {
		const long one = first(), two = second(), three = third();
		const long length = three - start;

		if (length < shortest)
			shortest = length;
		if (!by_clock && length < 2 * shortest) {
			totals[0] += one - start;
			totals[1] += two - one;
			totals[2] += three - two;
		}
		start = three;
	}
}

int main(int argc, char **argv)
{
	require(argc >= 3, "usage: rhythm MODE MS [PERIOD_US]");
	by_clock = !strcmp(argv[1], "clock");
	period_ns = number_argument(argc, argv, 3, 200) * US;
	connect_to_self();
	wait_for_go();

	const long start = cpu_ns();

	while (cpu_ns() - start < number_argument(argc, argv, 2, 0) * MS)
		for (int i = 0; i < 10; i++)
			request();
	log_event("total", "'first': %ld, 'second': %ld, 'third': %ld, 'cpu_ns': %ld", totals[0],
		  totals[1], totals[2], cpu_ns() - start);
	return 0;
}
