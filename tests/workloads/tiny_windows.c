/*
 * tiny_windows COUNT: requests of 10 us, split 60, 30 and 10% between three functions. They are
 * strictly periodic, so evenly spaced ticks would lock onto them. Logs the time in each function,
 * over the requests that nothing interrupted.
 */
#include "workload.h"

#define WINDOW_NS (10 * US)

/* One copy of the loop, so that a round costs the same for every caller. */
PROBED static void count_to(long rounds)
{
	burn(rounds);
}

#define TIMED(name)                                                                                \
	PROBED static long name(long rounds)                                                       \
	{                                                                                          \
		long start = now_ns();                                                             \
                                                                                                   \
		count_to(rounds);                                                                  \
		return now_ns() - start;                                                           \
	}

TIMED(sixty)
TIMED(thirty)
TIMED(ten)
TIMED(outside)

static long sixty_ns, thirty_ns, ten_ns;

PROBED static void request(long rounds)
{
	long first = sixty(rounds * 6 / 10);
	long second = thirty(rounds * 3 / 10);
	long third = ten(rounds / 10);

	if (first + second + third > 3 * WINDOW_NS)
		return;
	sixty_ns += first;
	thirty_ns += second;
	ten_ns += third;
}

static long rounds_in_a_window(void)
{
	long rounds = 20000;
	long fastest = SECOND;

	for (int i = 0; i < 5000; i++) {
		long ns = outside(rounds);

		fastest = ns < fastest ? ns : fastest;
	}
	return rounds * WINDOW_NS / fastest;
}

int main(int argc, char **argv)
{
	long windows = number_argument(argc, argv, 1, 100000);
	long rounds = rounds_in_a_window();

	wait_for_go();
	for (long i = 0; i < windows; i++) {
		request(rounds);
		outside(rounds);
	}
	log_event("total", "'windows': %ld, 'sixty': %ld, 'thirty': %ld, 'ten': %ld", windows,
		  sixty_ns, thirty_ns, ten_ns);
	return 0;
}
