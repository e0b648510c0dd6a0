#include "os/wall_clock.h"

#include <pthread.h>

#include "os/clock.h"

/* A slewed clock takes the monotonic one with it, so only the reading itself is inexact. */
#define SMALLEST_STEP_NS ((int64_t)NS_PER_MS)
#define SLOWEST_READING_NS (NS_PER_MS / 2)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct clock_step last_look;
static struct clock_steps seen;

static struct clock_step read_both_clocks(void)
{
	for (;;) {
		const uint64_t before = now_ns();
		const uint64_t realtime = clock_ns(CLOCK_REALTIME);

		if (now_ns() - before < SLOWEST_READING_NS)
			return (struct clock_step){(int64_t)before, realtime};
	}
}

size_t wall_clock_review(void)
{
	pthread_mutex_lock(&lock);

	const struct clock_step look = read_both_clocks();
	const int64_t elapsed = look.time - last_look.time;
	const int64_t step = (int64_t)(look.realtime - last_look.realtime) - elapsed;

	/* Around a suspend every process is frozen for a while, and halfway is within that. */
	if (last_look.time && llabs(step) >= SMALLEST_STEP_NS)
		vec_push(&seen.all,
			 (struct clock_step){look.time - elapsed / 2, look.realtime - elapsed / 2});
	last_look = look;

	const size_t count = seen.all.count;

	pthread_mutex_unlock(&lock);
	return count;
}

void wall_clock_steps_since(uint64_t start, struct clock_steps *steps)
{
	wall_clock_review();
	pthread_mutex_lock(&lock);
	vec_for_each(step, &seen.all)
		if (step->time > (int64_t)start)
			vec_push(&steps->all,
				 (struct clock_step){step->time - (int64_t)start, step->realtime});
	pthread_mutex_unlock(&lock);
}

void clock_steps_free(struct clock_steps *steps)
{
	vec_free(&steps->all);
}
