/* Rings and the drain, on plain memory. */
#include <string.h>

#include "../support/memory_ring.h"
#include "stream/drain.h"
#include "records.h"
#include "seeded.h"

#define SEEDS 40
#define MAX_RINGS 33

union written {
	struct perf_event_header header;
	uint64_t words[512];
};

/* Its size and every word follow from SERIAL. */
static void make_numbered(union written *record, uint64_t serial, size_t most_words)
{
	const size_t words = 1 + serial * 2654435761U % 4099 % most_words;

	record->header = (struct perf_event_header){.type = serial, .size = words * 8};
	for (size_t i = 1; i < words; i++)
		record->words[i] = serial << 16 | i;
}

static void records_come_out_whole_wherever_they_wrap(void **state)
{
	auto_free struct ring_scratch *scratch = xmalloc(sizeof(*scratch));
	size_t wrapped = 0;

	(void)state;
	for (int seed = 0; seed < SEEDS; seed++) {
		random_seed(seed);

		const size_t size = 64 << random_below(7);
		/* Half of the runs cross the end of the 64-bit position. */
		struct ring ring = memory_ring_new(size, (seed % 2 ? -8 : 8) * random_below(999));
		union written record;

		for (uint64_t written = 0, read = 0; read < 1000;) {
			for (int burst = (int)random_below(5); burst--;) {
				make_numbered(&record, written, size / 8);
				written += memory_ring_write(&ring, &record.header);
			}
			ring_refresh(&ring);
			for (int burst = (int)random_below(5); burst-- && read < written;) {
				const struct perf_event_header *found = ring_record(&ring, scratch);

				make_numbered(&record, read++, size / 8);
				assert_memory_equal(found, &record, record.header.size);
				assert_int_equal(ring_word(&ring, record.header.size - 8),
						 record.words[record.header.size / 8 - 1]);
				wrapped += (const uint8_t *)found == scratch->bytes;
				ring_advance(&ring);
			}
			assert_int_equal(ring_peek(&ring) == NULL, read == written);
		}
		memory_ring_free(&ring);
	}
	assert_true(wrapped > 1000);
}

/* A record of a BPF output event, with an empty call chain if it is in the ring of stacks. */
static bool write_output(const struct drain_source *to, uint64_t time, const void *payload,
			 size_t size)
{
	const uint32_t padded = (size + 4 + 7) / 8 * 8 - 4;
	union written record = {.words[1] = time};
	uint8_t *at = (uint8_t *)&record.words[to->kind == CHANNEL_STACKS ? 3 : 2];

	at = mempcpy(at, &padded, sizeof(padded));
	memcpy(at, payload, size);
	record.header = (struct perf_event_header){.type = PERF_RECORD_SAMPLE,
						   .size = at + padded - (uint8_t *)&record};
	return memory_ring_write(to->ring, &record.header);
}

static bool write_moment(const struct drain_source *to, enum pg_record_kind kind, uint64_t time,
			 uint64_t token)
{
	const struct pg_moment moment = {.kind = kind, .token = token};

	return write_output(to, time, &moment, offsetof(struct pg_moment, returns));
}

/* What the source's kind of ring usually carries. */
static bool write_typical(const struct drain_source *to, uint64_t time)
{
	const struct pg_window_record window = {.kind = PG_RECORD_WINDOW, .token = 1};
	union written exit = {.words[4] = time};

	if (to->kind == CHANNEL_STACKS)
		return write_moment(to, PG_RECORD_SAMPLE, time, 1);
	if (to->kind == CHANNEL_NOTES)
		return write_output(to, time, &window, sizeof(window));
	exit.header = (struct perf_event_header){.type = PERF_RECORD_EXIT, .size = 5 * 8};
	return memory_ring_write(to->ring, &exit.header);
}

struct machine_rings {
	struct drain drain;
	struct ring rings[MAX_RINGS];
};

/* Stacks, notes and tracking, in turn. */
static void add_rings(struct machine_rings *all, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		all->rings[i] = memory_ring_new(4096, 8 * random_below(512));
		vec_push(&all->drain.sources, (struct drain_source){&all->rings[i], i % 3, i / 3});
	}
}

static void free_rings(struct machine_rings *all)
{
	vec_for_each(source, &all->drain.sources)
		memory_ring_free(source->ring);
	drain_free(&all->drain);
}

static void a_drain_gives_each_record_once_in_order_up_to_its_horizon(void **state)
{
	static const enum record_kind kinds[] = {RECORD_SAMPLE, RECORD_WINDOW, RECORD_TRACKING};

	(void)state;
	for (int seed = 0; seed < SEEDS; seed++) {
		struct machine_rings all = {0};
		size_t ring_at[2048] = {0};
		uint64_t written = 0, taken = 0;

		random_seed(seed);
		add_rings(&all, 1 + random_below(MAX_RINGS));
		while (written < 2000) {
			struct record_list out = {0};

			for (int burst = (int)random_below(40); burst--;) {
				ring_at[written] = random_below(all.drain.sources.count);
				written += write_typical(&all.drain.sources.items[ring_at[written]],
							 written + 1);
			}

			const uint64_t horizon = taken + random_below(written - taken + 1);

			drain_until(&all.drain, horizon, DRAIN_ALL, &out);
			for (struct record *record = out.first; record; record = record->next) {
				const size_t ring = ring_at[taken];

				assert_int_equal(record->time, ++taken);
				assert_int_equal(record->kind, kinds[ring % 3]);
				if (record->kind == RECORD_SAMPLE)
					assert_int_equal(record->sample.cpu, ring / 3);
			}
			assert_int_equal(taken, horizon);
			record_list_free(&out);
		}
		assert_memory_equal(&all.drain.counters, &(struct counters){0},
				    sizeof(struct counters));
		free_rings(&all);
	}
}

static bool wants_nothing(const struct drain *drain, const struct tracking *tracking)
{
	(void)drain;
	(void)tracking;
	return false;
}

static void unwanted_tracking_is_left_out_until_a_record_waits(void **state)
{
	struct machine_rings all = {.drain.wants = wants_nothing};
	struct record_list out = {0};

	(void)state;
	add_rings(&all, 3);
	write_typical(&all.drain.sources.items[2], 1);
	write_typical(&all.drain.sources.items[1], 2);
	write_typical(&all.drain.sources.items[2], 3);
	drain_until(&all.drain, 3, DRAIN_ALL, &out);
	assert_int_equal(out.first->time, 2);
	assert_int_equal(out.last->time, 3);
	record_list_free(&out);
	free_rings(&all);
}

static void without_room_samples_are_counted_and_windows_get_through(void **state)
{
	static const struct {
		enum record_kind kind;
		uint64_t token;
	} expected[] = {{RECORD_SAMPLE, 1}, {RECORD_LOSS, 1}, {RECORD_LOSS, 2}, {RECORD_WINDOW, 1}};
	struct machine_rings all = {0};
	struct record_list out = {0};

	(void)state;
	add_rings(&all, 2);
	for (uint64_t time = 1; time <= 5; time++)
		write_moment(&all.drain.sources.items[0], PG_RECORD_SAMPLE, time, 1);
	write_moment(&all.drain.sources.items[0], PG_RECORD_WAIT, 6, 2);
	write_typical(&all.drain.sources.items[1], 7);
	drain_until(&all.drain, 7, (struct drain_room){1, SIZE_MAX}, &out);
	for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
		struct record *record = record_list_take(&out);

		assert_int_equal(record->kind, expected[i].kind);
		assert_int_equal(record->token, expected[i].token);
		record_free(record);
	}
	assert_null(out.first);
	assert_int_equal(all.drain.counters.value[COUNTER_SAMPLES_LOST], 4);
	assert_int_equal(all.drain.counters.value[COUNTER_WAITS_LOST], 1);
	free_rings(&all);
}

static void without_any_room_windows_are_counted_too(void **state)
{
	const struct pg_window_record kept = {
		.kind = PG_RECORD_WINDOW, .verdict = PG_KEEP, .token = 1};
	struct machine_rings all = {0};
	struct record_list out = {0};

	(void)state;
	add_rings(&all, 3);
	write_moment(&all.drain.sources.items[0], PG_RECORD_SAMPLE, 1, 1);
	write_output(&all.drain.sources.items[1], 2, &kept, sizeof(kept));
	write_typical(&all.drain.sources.items[2], 3);
	drain_until(&all.drain, 3, (struct drain_room){0, 0}, &out);
	assert_null(out.first);
	assert_int_equal(all.drain.counters.value[COUNTER_SAMPLES_LOST], 1);
	assert_int_equal(all.drain.counters.value[COUNTER_WINDOWS_LOST], 1);
	assert_int_equal(all.drain.counters.value[COUNTER_TRACKING_LOST], 1);

	write_output(&all.drain.sources.items[1], 4, &kept, sizeof(kept));
	drain_until(&all.drain, 4, DRAIN_ALL, &out);
	assert_int_equal(out.first->tracking.kind, TRACKING_LOST);
	assert_true(out.last->ending.window.lost_samples);
	record_list_free(&out);
	free_rings(&all);
}

static void dropped_waits_of_followed_threads_are_a_gap_before_the_next_window(void **state)
{
	const struct pg_description wait = {.kind = PG_RECORD_THREAD_WAIT, .unsent.from = 20};
	const struct pg_following_record edge = {.kind = PG_RECORD_FOLLOWING, .from = 10};
	struct machine_rings all = {0};
	struct record_list out = {0};

	(void)state;
	add_rings(&all, 2);

	const struct drain_source *notes = &all.drain.sources.items[1];

	write_output(notes, 10, &edge, sizeof(edge));
	write_output(notes, 30, &wait, offsetof(struct pg_description, resource.path));
	write_output(notes, 40, &wait, offsetof(struct pg_description, resource.path));
	write_typical(notes, 50);
	drain_until(&all.drain, 50, (struct drain_room){0, SIZE_MAX}, &out);
	assert_int_equal(out.first->kind, RECORD_FOLLOWING);
	assert_int_equal(out.first->next->kind, RECORD_GAP);
	assert_int_equal(out.first->next->period.from, 20);
	assert_int_equal(out.first->next->period.until, 40);
	assert_ptr_equal(out.first->next->next, out.last);
	assert_int_equal(all.drain.counters.value[COUNTER_WAITS_LOST], 2);
	record_list_free(&out);
	free_rings(&all);
}

static void throttles_losses_and_malformed_records_are_noticed(void **state)
{
	const union written throttle = {.header = {.type = PERF_RECORD_THROTTLE, .size = 32}};
	const union written lost = {.header = {.type = PERF_RECORD_LOST, .size = 32}};
	const uint32_t cut_short = PG_RECORD_SAMPLE;
	struct machine_rings all = {0};
	struct record_list out = {0};

	(void)state;
	add_rings(&all, 3);
	memory_ring_write(&all.rings[0], &throttle.header);
	memory_ring_write(&all.rings[0], &lost.header);
	write_output(&all.drain.sources.items[0], 1, &cut_short, sizeof(cut_short));
	memory_ring_write(&all.rings[2], &lost.header);
	drain_until(&all.drain, 1, DRAIN_ALL, &out);
	assert_int_equal(all.drain.counters.value[COUNTER_THROTTLES], 1);
	assert_int_equal(all.drain.counters.value[COUNTER_SAMPLES_LOST], 1);
	assert_true(all.drain.saw_tracking_loss);
	assert_int_equal(out.first->tracking.kind, TRACKING_LOST);
	assert_null(out.first->next);
	record_list_free(&out);
	free_rings(&all);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_come_out_whole_wherever_they_wrap),
		cmocka_unit_test(a_drain_gives_each_record_once_in_order_up_to_its_horizon),
		cmocka_unit_test(unwanted_tracking_is_left_out_until_a_record_waits),
		cmocka_unit_test(without_room_samples_are_counted_and_windows_get_through),
		cmocka_unit_test(without_any_room_windows_are_counted_too),
		cmocka_unit_test(
			dropped_waits_of_followed_threads_are_a_gap_before_the_next_window),
		cmocka_unit_test(throttles_losses_and_malformed_records_are_noticed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
