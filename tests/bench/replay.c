/*
 * replay CAPTURE CPUS SAMPLES: feeds frame-pointer samples through simulated rings and the whole
 * loader, and prints the CPU time of draining, of all that follows it, and of a pass over
 * empty rings.
 */
#include <inttypes.h>
#include <string.h>

#include "os/clock.h"
#include "stream/drain.h"
#include "stream/pipeline.h"
#include "records.h"

/* Of each kind, on all CPUs together: each gets its share of the samples. */
#define RINGS_SIZE (8 << 20)
#define BATCH 4096
#define EMPTY_PASSES 1000
#define SAMPLES_PER_WINDOW 50
#define DEPTH 16
#define DISTINCT_STACKS 1000
#define PERIOD_NS 100000

struct simulation {
	struct ring *rings; /* for each CPU: samples, then windows */
	size_t cpus;
	uint64_t time;
	uint64_t random;
};

static void put(struct ring *ring, const void *bytes, size_t size)
{
	const size_t at = ring->page->data_head % ring->size;
	const size_t before_end = size < ring->size - at ? size : ring->size - at;

	if (ring->page->data_head + size - ring->page->data_tail > ring->size) {
		fputs("replay: a batch does not fit its ring; raise RINGS_SIZE\n", stderr);
		exit(1);
	}
	memcpy(ring->data + at, bytes, before_end);
	memcpy(ring->data, (const uint8_t *)bytes + before_end, size - before_end);
	ring->page->data_head += size;
}

static void put_record(struct ring *ring, const uint64_t *words, size_t word_count,
		       const void *payload, size_t size)
{
	const uint32_t padded = size + sizeof(uint32_t);
	const struct perf_event_header header = {
		.type = PERF_RECORD_SAMPLE,
		.size = sizeof(header) + word_count * sizeof(*words) + sizeof(padded) + padded,
	};

	put(ring, &header, sizeof(header));
	put(ring, words, word_count * sizeof(*words));
	put(ring, &padded, sizeof(padded));
	put(ring, payload, size);
	put(ring, &(uint32_t){0}, sizeof(uint32_t));
}

static void put_sample(struct simulation *simulation, uint64_t number)
{
	const uint64_t token = 1 + number / SAMPLES_PER_WINDOW;
	const struct pg_task task = {getpid(), getpid(), "replay"};
	const struct pg_moment moment = {.kind = PG_RECORD_SAMPLE,
					 .token = token,
					 .deadline = PG_NEVER,
					 .task = task,
					 .sample.period = PERIOD_NS};
	uint64_t words[3 + DEPTH] = {++simulation->time, 1 + DEPTH, PERF_CONTEXT_USER};

	simulation->random = hash_mix(simulation->random, number);

	struct ring *rings = &simulation->rings[simulation->random % simulation->cpus * 2];
	const uint64_t stack = (simulation->random >> 32) % DISTINCT_STACKS;

	/* Addresses within this program's own code. */
	for (uint64_t i = 0; i < DEPTH; i++)
		words[3 + i] = (uintptr_t)drain_until + hash_mix(stack >> i / 2, i) % 4096;
	put_record(&rings[0], words, ARRAY_SIZE(words), &moment,
		   offsetof(struct pg_moment, returns));
	if ((number + 1) % SAMPLES_PER_WINDOW)
		return;

	const struct pg_window_record window = {
		.kind = PG_RECORD_WINDOW,
		.token = token,
		.start = simulation->time - SAMPLES_PER_WINDOW,
		.duration_ns = SAMPLES_PER_WINDOW,
		.task = task,
		.times.running = SAMPLES_PER_WINDOW,
	};

	put_record(&rings[1], (uint64_t[]){++simulation->time}, 1, &window, sizeof(window));
}

static void make_rings(struct simulation *simulation, struct drain *drain)
{
	const size_t size = RINGS_SIZE / simulation->cpus;

	simulation->rings = xcalloc(2 * simulation->cpus, sizeof(struct ring));
	for (size_t i = 0; i < 2 * simulation->cpus; i++) {
		simulation->rings[i] =
			(struct ring){.page = xcalloc(1, sizeof(struct perf_event_mmap_page)),
				      .data = xcalloc(1, size),
				      .size = size};
		vec_push(&drain->sources,
			 (struct drain_source){&simulation->rings[i],
					       i % 2 ? CHANNEL_NOTES : CHANNEL_STACKS, i / 2});
	}
}

static uint64_t time_empty_pass(struct drain *drain, uint64_t time)
{
	const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	for (int i = 0; i < EMPTY_PASSES; i++)
		drain_until(drain, time, DRAIN_ALL, &(struct record_list){0});
	return (clock_ns(CLOCK_THREAD_CPUTIME_ID) - start) / EMPTY_PASSES;
}

static void require(int status, const struct error *error)
{
	if (!status)
		return;
	fprintf(stderr, "replay: %s\n", error->text);
	exit(1);
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;

	static struct capture_totals totals;
	const struct event clock = {.name = "cpu-clock", .is_time = true, .period = PERIOD_NS};
	const struct capture_settings settings = {.rule = "",
						  .target = "",
						  .pacer = "timer",
						  .events = &clock,
						  .event_count = 1,
						  .started = now_ns()};
	struct simulation simulation = {.cpus = strtoul(argv[2], NULL, 10),
					.time = settings.started};
	const uint64_t samples = strtoull(argv[3], NULL, 10);
	uint64_t draining_ns = 0, rest_ns = 0;
	struct counters counters = {0};
	struct drain drain = {0};
	struct pipeline pipeline;
	struct error error;

	make_rings(&simulation, &drain);
	pipeline_init(&pipeline, &settings, 64 << 20);
	require(capture_create(argv[1], &settings, -1, -1, &pipeline.writer, &error), &error);
	symbolizer_scan(pipeline.symbolizer, getpid());
	for (uint64_t number = 0, batch = 1; number < samples; batch++) {
		struct record_list records = {0};

		for (int i = 0; i < BATCH && number < samples; i++)
			put_sample(&simulation, number++);

		const uint64_t start = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		drain_until(&drain, simulation.time, DRAIN_ALL, &records);

		const uint64_t drained = clock_ns(CLOCK_THREAD_CPUTIME_ID);

		while (records.first)
			pipeline_add(&pipeline, record_list_take(&records));
		if (batch % 64 == 0 || number == samples) {
			totals.time = simulation.time;
			pipeline_tidy(&pipeline, simulation.time);
			require(capture_commit(pipeline.writer, &totals, &error), &error);
		}
		draining_ns += drained - start;
		rest_ns += clock_ns(CLOCK_THREAD_CPUTIME_ID) - drained;
	}
	capture_count(pipeline.writer, &counters);
	require(capture_finish(pipeline.writer, &error), &error);
	printf("{\"samples\": %" PRIu64 ", \"draining_ns\": %" PRIu64 ", \"rest_ns\": %" PRIu64
	       ", \"empty_pass_ns\": %" PRIu64 "}\n",
	       counters.value[COUNTER_SAMPLES], draining_ns, rest_ns,
	       time_empty_pass(&drain, simulation.time));
	return 0;
}
