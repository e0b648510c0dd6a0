/* flip CPU: prints the median times to switch an enabler of another CPU on, and off. */
#include <inttypes.h>

#include "os/clock.h"
#include "perf/set.h"

#define FLIPS 1001
#define PAUSE_US 200

static int compare(const void *a, const void *b)
{
	return (*(const uint64_t *)a > *(const uint64_t *)b) -
	       (*(const uint64_t *)a < *(const uint64_t *)b);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;

	/* It has no filter, and must never run for long enough to take a sample. */
	const struct event clock = {.name = "cpu-clock",
				    .type = PERF_TYPE_SOFTWARE,
				    .is_time = true,
				    .period = 1000 * NS_PER_S};
	const struct channel_spec ring = {.kind = CHANNEL_NOTES, .size = getpagesize()};
	static uint64_t times[2][FLIPS];
	struct channel channel;
	struct event_set set;
	struct error error;

	if (channel_open(&ring, (int)strtol(argv[1], NULL, 10), &channel, &error) ||
	    event_set_open(&(struct event_set_spec){&clock, 1, false}, &channel, &set, &error)) {
		fprintf(stderr, "flip: %s\n", error.text);
		return 1;
	}
	for (int i = 0; i < 2 * FLIPS; i++) {
		/* Lets that CPU go idle, as most of a large machine's are. */
		usleep(PAUSE_US);

		const uint64_t start = now_ns();

		event_set_switch(&set, i % 2 == 0);
		times[i % 2][i / 2] = now_ns() - start;
	}
	for (int i = 0; i < 2; i++)
		qsort(times[i], FLIPS, sizeof(uint64_t), compare);
	printf("{\"on_ns\": %" PRIu64 ", \"off_ns\": %" PRIu64 "}\n", times[0][FLIPS / 2],
	       times[1][FLIPS / 2]);
	return 0;
}
