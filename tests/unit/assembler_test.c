/* Window assembly: which records reach the capture, and under which window. */
#include "os/clock.h"
#include "base/vec.h"
#include "seeded.h"
#include "stream/assembler.h"

#define RAW_SIZE 4096
#define LIFETIME (10 * NS_PER_S)

struct stored {
	struct window window;
	size_t records;
	uint64_t time_sum; /* of its records */
	uint32_t waker;
	unsigned int histories;
};

/* Stands in for the capture. A window's id is its index, plus one. */
struct sink {
	struct assembler assembler;
	VEC(struct stored) windows;
	size_t named;
};

static struct sink *sink_of(struct assembler *assembler)
{
	return container_of(assembler, struct sink, assembler);
}

static void name(struct assembler *assembler, struct record *record)
{
	sink_of(assembler)->named++;
	if (record->wake)
		record->wait.waker = record->wake->waker;
}

static int64_t add_window(struct assembler *assembler, const struct window *window)
{
	vec_push(&sink_of(assembler)->windows, (struct stored){.window = *window});
	return (int64_t)sink_of(assembler)->windows.count;
}

static void update_window(struct assembler *assembler, int64_t id, const struct window *window)
{
	sink_of(assembler)->windows.items[id - 1].window = *window;
}

static void add_record(struct assembler *assembler, int64_t id, const struct record *record)
{
	struct stored *stored = &sink_of(assembler)->windows.items[id - 1];

	stored->records++;
	stored->time_sum += record->time;
	if (record->kind == RECORD_WAIT)
		stored->waker = record->wait.waker.tid;
}

static void end_window(struct assembler *assembler, int64_t id, const struct window *window,
		       const struct record *waits)
{
	assert_int_equal(sink_of(assembler)->windows.items[id - 1].window.start, window->start);
	for (; waits; waits = waits->next)
		assert_true(waits->kind == RECORD_WAIT && waits->named);
}

static void add_before(struct assembler *assembler, int64_t id, const struct window *window)
{
	struct stored *stored = &sink_of(assembler)->windows.items[id - 1];

	assert_int_equal(stored->window.start, window->start);
	assert_int_equal(stored->histories++, 0);
}

static struct sink sink_new(size_t byte_limit)
{
	static const struct assembler_ops ops = {name,	     add_window, update_window,
						 add_record, end_window, add_before};

	return (struct sink){.assembler = {.ops = &ops, .byte_limit = byte_limit}};
}

/* Every test ends its windows, so nothing may still be held. */
static void sink_finish(struct sink *sink)
{
	assert_int_equal(sink->assembler.windows.count, 0);
	assert_int_equal(sink->assembler.bytes, 0);
	assembler_free(&sink->assembler);
	vec_free(&sink->windows);
}

static struct record *record_of(enum record_kind kind, uint64_t token, uint64_t time)
{
	struct record *record = record_new(kind, time, RAW_SIZE);

	record->token = token;
	record->deadline = time + LIFETIME;
	record->ending = (struct window_verdict){0};
	return record;
}

static void sample(struct sink *sink, uint64_t token, uint64_t time)
{
	assembler_add(&sink->assembler, record_of(RECORD_SAMPLE, token, time));
}

static void conclude(struct sink *sink, uint64_t token, struct window_verdict ending)
{
	struct record *record =
		record_of(RECORD_WINDOW, token, ending.window.start + ending.window.duration_ns);

	record->ending = ending;
	assembler_add(&sink->assembler, record);
}

static void end(struct sink *sink, uint64_t token, enum verdict verdict, uint64_t from, uint64_t to)
{
	conclude(sink, token,
		 (struct window_verdict){.verdict = verdict,
					 .window = {.start = from, .duration_ns = to - from}});
}

struct truth {
	uint64_t token;
	uint64_t start;
	size_t samples;
	uint64_t time_sum;
};

/* Returns how many of its samples reached the capture, or all if it was not kept. */
static size_t end_and_compare(struct sink *sink, const struct truth *truth, uint64_t now)
{
	const bool kept = random_below(2);
	const size_t before = sink->windows.count;

	end(sink, truth->token, kept ? VERDICT_KEEP : VERDICT_DISCARD, truth->start, now);
	assert_int_equal(sink->windows.count, before + kept);
	if (!kept)
		return truth->samples;

	const struct stored *stored = &sink->windows.items[before];

	if (stored->records == truth->samples)
		assert_int_equal(stored->time_sum, truth->time_sum);
	else
		assert_true(stored->window.lost_samples);
	if (!sink->assembler.lost.value[COUNTER_SAMPLES_LOST])
		assert_false(stored->window.lost_samples);
	return stored->records;
}

/* Returns how many samples were lost. */
static uint64_t interleave_windows(struct sink *sink)
{
	const uint64_t *lost = &sink->assembler.lost.value[COUNTER_SAMPLES_LOST];
	struct truth open[24] = {0};
	uint64_t now = 0, missing = 0;

	for (uint64_t step = 1; step <= 3000; step++) {
		struct truth *truth = &open[random_below(ARRAY_SIZE(open))];

		now += 1 + random_below(1000);
		if (!truth->token)
			*truth = (struct truth){.token = step, .start = now};
		if (!random_below(12)) {
			missing += truth->samples - end_and_compare(sink, truth, now);
			truth->token = 0;
			continue;
		}
		sample(sink, truth->token, now);
		truth->samples++;
		truth->time_sum += now;
		assert_true(sink->assembler.bytes <=
			    sink->assembler.byte_limit + sizeof(struct record) + RAW_SIZE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(open); i++)
		if (open[i].token)
			missing += open[i].samples - end_and_compare(sink, &open[i], now);
	assert_true(missing <= *lost);
	return *lost;
}

static void each_kept_window_gets_its_own_samples_and_only_those_are_named(void **state)
{
	(void)state;
	for (int seed = 0; seed < 30; seed++) {
		struct sink sink = sink_new(SIZE_MAX / 2);
		size_t stored = 0;

		random_seed(seed);
		assert_int_equal(interleave_windows(&sink), 0);
		vec_for_each(window, &sink.windows)
			stored += window->records;
		assert_int_equal(sink.named, stored);
		sink_finish(&sink);
	}
}

static void past_the_byte_limit_samples_shrink_and_then_are_counted_as_lost(void **state)
{
	(void)state;
	for (int seed = 0; seed < 30; seed++) {
		/* About 260 samples are held at a time: too many for either, unless they shrink. */
		struct sink tight = sink_new(150 * RAW_SIZE), tiny = sink_new(8 * RAW_SIZE);

		random_seed(seed);
		assert_int_equal(interleave_windows(&tight), 0);
		assert_true(interleave_windows(&tiny) > 0);
		sink_finish(&tight);
		sink_finish(&tiny);
	}
}

static void endless(struct sink *sink, enum record_kind kind, uint64_t token, uint64_t time)
{
	struct record *record = record_of(kind, token, time);

	record->deadline = PG_NEVER;
	assembler_add(&sink->assembler, record);
}

static void windows_that_never_end_give_way_to_new_ones(void **state)
{
	struct sink sink = sink_new(64 * RAW_SIZE);
	const uint64_t count = 10000;

	(void)state;
	for (uint64_t time = 1; time <= count; time++)
		endless(&sink, RECORD_SAMPLE, time == 1 ? 1 : 2, time);
	for (uint64_t time = count + 1; time <= count + 100; time++)
		endless(&sink, RECORD_SAMPLE, 3, time);
	end(&sink, 3, VERDICT_KEEP, count + 1, 2 * count);
	end(&sink, 2, VERDICT_KEEP, 2, 2 * count);
	end(&sink, 1, VERDICT_KEEP, 1, 2 * count);

	const struct stored *stored = sink.windows.items;

	assert_int_equal(stored[0].records, 100);
	assert_false(stored[0].window.lost_samples);
	assert_true(stored[1].records > 100);
	assert_true(stored[1].window.lost_samples && stored[2].window.lost_samples);
	assert_int_equal(stored[1].records + stored[2].records +
				 sink.assembler.lost.value[COUNTER_SAMPLES_LOST],
			 count);
	sink_finish(&sink);
}

static void endless_windows_whose_verdicts_are_lost_do_not_pile_up(void **state)
{
	static const enum record_kind kinds[] = {RECORD_SAMPLE, RECORD_WAKE, RECORD_LOSS};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct sink sink = sink_new(64 * RAW_SIZE);
		const size_t least_size =
			kinds[i] == RECORD_WAKE ? RAW_SIZE : sizeof(struct window);

		for (uint64_t token = 1; token <= 20000; token++)
			endless(&sink, kinds[i], token, token);
		assert_in_range(sink.assembler.windows.count, 1, 64 * RAW_SIZE / least_size);
		assembler_free(&sink.assembler);
	}
}

static void a_sample_outside_its_window_is_left_out(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	for (uint64_t time = 99; time <= 103; time++)
		sample(&sink, 1, time);
	end(&sink, 1, VERDICT_KEEP, 100, 102);
	assert_int_equal(sink.windows.items[0].time_sum, 100 + 101 + 102);
	sink_finish(&sink);
}

static void an_heir_gets_the_samples_since_it_began_and_the_mark_of_loss(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	for (uint64_t time = 10; time <= 40; time += 10)
		sample(&sink, 1, time);
	assembler_add(&sink.assembler, record_of(RECORD_LOSS, 1, 41));
	conclude(&sink, 1,
		 (struct window_verdict){
			 .verdict = VERDICT_DISCARD, .successor = 2, .successor_from = 30});
	sample(&sink, 2, 50);
	end(&sink, 2, VERDICT_KEEP, 15, 60);
	assert_int_equal(sink.windows.count, 1);
	assert_int_equal(sink.windows.items[0].time_sum, 30 + 40 + 50);
	assert_true(sink.windows.items[0].window.lost_samples);
	sink_finish(&sink);
}

static void a_waker_joins_only_the_wait_that_it_ended(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	for (uint64_t token = 1; token <= 2; token++) {
		struct record *wake = record_of(RECORD_WAKE, token, 20);
		struct record *wait = record_of(RECORD_WAIT, token, 30);

		wake->waker.tid = 77;
		wait->wait.start = token == 1 ? 10 : 25;
		assembler_add(&sink.assembler, wake);
		assembler_add(&sink.assembler, wait);
		end(&sink, token, VERDICT_KEEP, 0, 40);
	}
	assert_int_equal(sink.windows.items[0].waker, 77);
	assert_int_equal(sink.windows.items[1].waker, 0);
	sink_finish(&sink);
}

static void a_manual_window_is_stored_while_open_and_splits_across_captures(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	sample(&sink, 1, 101);
	end(&sink, 1, VERDICT_STILL_OPEN, 100, 102);
	sample(&sink, 1, 110);
	assembler_tidy(&sink.assembler, 100 + 9 * LIFETIME);
	assert_int_equal(sink.windows.items[0].records, 2);
	assert_int_equal(sink.windows.items[0].window.duration_ns, 9 * LIFETIME);

	assembler_restart(&sink.assembler, 100 + 9 * LIFETIME);
	sample(&sink, 1, 120 + 9 * LIFETIME);
	end(&sink, 1, VERDICT_KEEP, 100, 150 + 9 * LIFETIME);
	assert_int_equal(sink.windows.count, 2);
	assert_int_equal(sink.windows.items[1].records, 1);
	assert_int_equal(sink.windows.items[1].window.duration_ns, 50);
	assert_int_equal(sink.windows.items[0].histories, 1);
	assert_int_equal(sink.windows.items[1].histories, 0);
	sink_finish(&sink);
}

static void old_samples_are_named_and_orphans_are_freed(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	sample(&sink, 1, 100);
	assert_int_equal(assembler_tidy(&sink.assembler, NS_PER_S), 100);
	assert_int_equal(sink.named, 0);
	assert_int_equal(assembler_tidy(&sink.assembler, LIFETIME), LIFETIME);
	assert_int_equal(sink.named, 1);
	assert_in_range(sink.assembler.bytes, 1, RAW_SIZE);
	assembler_tidy(&sink.assembler, 3 * LIFETIME);
	assert_int_equal(sink.windows.count, 0);
	sink_finish(&sink);
}

static void times_add_up_whatever_the_kernel_sent(void **state)
{
	struct sink sink = sink_new(1 << 20);

	(void)state;
	random_seed(1);
	for (uint64_t i = 0; i < 1000; i++) {
		const struct pg_times sent = {random_below(70), random_below(70), random_below(70),
					      random_below(70)};

		conclude(&sink, i + 1,
			 (struct window_verdict){.window = {.duration_ns = 100, .times = sent}});

		const struct pg_times *times = &sink.windows.items[i].window.times;

		assert_true(times->unsampled <= 100);
		assert_int_equal(times->blocked, sent.blocked);
		assert_int_equal(
			times->running + times->runnable + times->blocked + times->unsampled, 100);
	}
	sink_finish(&sink);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_kept_window_gets_its_own_samples_and_only_those_are_named),
		cmocka_unit_test(past_the_byte_limit_samples_shrink_and_then_are_counted_as_lost),
		cmocka_unit_test(windows_that_never_end_give_way_to_new_ones),
		cmocka_unit_test(endless_windows_whose_verdicts_are_lost_do_not_pile_up),
		cmocka_unit_test(a_sample_outside_its_window_is_left_out),
		cmocka_unit_test(an_heir_gets_the_samples_since_it_began_and_the_mark_of_loss),
		cmocka_unit_test(a_waker_joins_only_the_wait_that_it_ended),
		cmocka_unit_test(a_manual_window_is_stored_while_open_and_splits_across_captures),
		cmocka_unit_test(old_samples_are_named_and_orphans_are_freed),
		cmocka_unit_test(times_add_up_whatever_the_kernel_sent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
