/*
 * rhythm MODE MS [PERIOD_US]: strictly periodic requests, back to back, for MS of CPU time. Each
 * goes round first(), second() and third(). Logs how much of the work was in each.
 *
 *   calls   they send a datagram, count, and receive it, in tens of microseconds;
 *           the work is the time of the rounds that nothing interrupted
 *   clock   they take 60, 30 and 10% of each PERIOD_US by the clock; the work is that time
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
static long ran_ns;

/* When a virtual CPU stalls, the clock leaps though nothing ran, so a leap does not count. */
INLINED long read_clock(void)
{
	static long last;
	const long now = now_ns();

	if (now - last < period_ns)
		ran_ns += now - last;
	return last = now;
}

/* Spins while the clock is between these percentages of a period. */
PROBED static long keep_time(int part, long from, long until)
{
	long now, percent;

	do {
		now = read_clock();
		percent = now % period_ns * 100 / period_ns;
	} while (percent >= from && percent < until);
	totals[part] += (until - from) * period_ns / 100;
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
	return read_clock();
}

PROBED static long second(void)
{
	if (by_clock)
		return keep_time(1, 60, 90);
	burn(80000);
	return read_clock();
}

PROBED static long third(void)
{
	char byte;

	if (by_clock)
		return keep_time(2, 90, 100);
	require(recv(loopback, &byte, 1, 0) == 1, "recv");
	return read_clock();
}

PROBED static void request(void)
{
	static long shortest = SECOND;
	long start = read_clock();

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
	while (ran_ns < number_argument(argc, argv, 2, 0) * MS)
		request();
	log_event("total", "'first': %ld, 'second': %ld, 'third': %ld, 'ran_ns': %ld", totals[0],
		  totals[1], totals[2], ran_ns);
	return 0;
}
