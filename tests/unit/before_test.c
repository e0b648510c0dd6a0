/* The samples of --before: which are held, named, stored and lost, and how fast they are taken. */
#include "gate/before.h"
#include "os/clock.h"
#include "seeded.h"
#include "stream/before.h"

#define RAW_SIZE 16384
#define LENGTH NS_PER_S
#define PERIOD (4 * NS_PER_MS)
#define PER_HISTORY (LENGTH / PERIOD)
#define START (1000 * NS_PER_S)
#define ROOMY (32 << 20)

/* Stands in for the kernel and for the capture. */
struct rig {
	struct before_buffer buffer;
	uint64_t now;
	VEC(uint64_t) open; /* the windows' starts */
	size_t named;
	VEC(uint64_t) stored;
	size_t most_bytes;
	bool urgent;
};

static void name(struct before_buffer *buffer, struct record *record UNUSED)
{
	container_of(buffer, struct rig, buffer)->named++;
}

static void store(struct before_buffer *buffer, const struct sample *sample)
{
	vec_push(&container_of(buffer, struct rig, buffer)->stored, sample->time);
}

static void add_gap(struct rig *rig, enum record_kind kind, uint64_t from, uint64_t until)
{
	before_add(&rig->buffer, record_of_period(kind, (struct period){from, until}));
}

static struct rig rig_new(size_t byte_limit)
{
	static const struct before_ops ops = {name, store};
	struct rig rig = {.buffer = {.ops = &ops, .before_ns = LENGTH, .byte_limit = byte_limit},
			  .now = START};

	add_gap(&rig, RECORD_BEFORE_PAUSE, 0, START);
	return rig;
}

static void rig_free(struct rig *rig)
{
	before_free(&rig->buffer);
	assert_int_equal(rig->buffer.raw_bytes, 0);
	vec_free(&rig->open);
	vec_free(&rig->stored);
}

static void tell_epochs(struct rig *rig)
{
	struct record *record = record_new(RECORD_OPEN_EPOCHS, rig->now, 0);

	record->epochs = (struct open_epochs){.bits = before_epoch_bits(LENGTH)};
	vec_for_each(start, &rig->open)
		epochs_add(&record->epochs, *start >> record->epochs.bits);
	before_add(&rig->buffer, record);
}

/* One thread runs for NS. */
static void run(struct rig *rig, uint64_t ns)
{
	for (const uint64_t end = rig->now + ns; rig->now < end; rig->now += PERIOD) {
		struct record *record = record_new(RECORD_BEFORE_SAMPLE, rig->now, RAW_SIZE);

		record->sample = (struct sample){.time = rig->now, .weight = PERIOD};
		record->urgent = rig->urgent;
		before_add(&rig->buffer, record);
		if (rig->now / PERIOD % 40 == 0)
			tell_epochs(rig);

		const size_t bytes = rig->buffer.raw_bytes +
				     rig->buffer.samples.count * sizeof(struct held_sample);

		rig->most_bytes = bytes > rig->most_bytes ? bytes : rig->most_bytes;
	}
}

static void assert_whole(struct rig *rig, uint64_t start, size_t new_samples)
{
	rig->stored.count = 0;

	const struct before_extent extent = before_keep(&rig->buffer, start);

	assert_false(extent.lost);
	assert_int_equal(extent.sampled_ns, LENGTH);
	assert_int_equal(rig->stored.count, new_samples);
	vec_for_each(time, &rig->stored)
		assert_in_range(*time, start - LENGTH, start - 1);
}

static void only_what_is_kept_is_named_and_the_rest_goes(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	run(&rig, 60 * NS_PER_S);
	assert_int_equal(rig.named, 0);
	assert_in_range(rig.buffer.samples.count, PER_HISTORY, 2 * PER_HISTORY);
	assert_true(before_oldest_raw(&rig.buffer) > rig.now - 2 * LENGTH);
	assert_whole(&rig, rig.now, PER_HISTORY);
	assert_int_equal(rig.named, PER_HISTORY);
	assert_int_equal(rig.buffer.lost.count + rig.buffer.missing.count, 2);
	rig_free(&rig);
}

static void a_window_that_hangs_keeps_its_history(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	run(&rig, 3 * NS_PER_S);
	vec_push(&rig.open, rig.now);
	run(&rig, 10 * NS_PER_S);
	assert_int_equal(rig.named, 0);
	assert_true(before_oldest_raw(&rig.buffer) <= rig.open.items[0] - LENGTH);
	run(&rig, 290 * NS_PER_S);
	assert_true(before_oldest_raw(&rig.buffer) > rig.now - 25 * NS_PER_S);
	assert_whole(&rig, rig.open.items[0], PER_HISTORY);
	rig.open.count = 0;
	run(&rig, NS_PER_S);
	assert_in_range(rig.buffer.samples.count, PER_HISTORY, 2 * PER_HISTORY);
	rig_free(&rig);
}

static void a_sample_is_stored_once_in_each_capture(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	run(&rig, 2 * NS_PER_S);
	vec_push(&rig.open, rig.now);
	run(&rig, 100 * PERIOD);
	assert_whole(&rig, rig.now, PER_HISTORY);
	assert_whole(&rig, rig.open.items[0], 100);
	assert_whole(&rig, rig.now - 30 * PERIOD, 0);
	before_forget_stored(&rig.buffer);
	assert_whole(&rig, rig.now, PER_HISTORY);
	assert_int_equal(rig.named, PER_HISTORY + 100);
	rig_free(&rig);
}

static void short_of_memory_samples_are_named_and_then_lost(void **state UNUSED)
{
	const size_t limits[] = {20 * RAW_SIZE, 100 * sizeof(struct held_sample)};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rig rig = rig_new(limits[i]);

		run(&rig, 5 * NS_PER_S);

		const struct before_extent extent = before_keep(&rig.buffer, rig.now);

		assert_true(rig.most_bytes <= limits[i]);
		assert_int_equal(extent.lost, i == 1);
		assert_in_range(rig.stored.count, i ? 80 : PER_HISTORY, i ? 100 : PER_HISTORY);
		assert_in_range(extent.sampled_ns / PERIOD, rig.stored.count, rig.stored.count + 1);
		rig_free(&rig);
	}
}

static void code_that_moves_is_named_at_once(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	rig.urgent = true;
	run(&rig, LENGTH);
	assert_int_equal(rig.named, PER_HISTORY);
	assert_int_equal(before_oldest_raw(&rig.buffer), PG_NEVER);
	assert_whole(&rig, rig.now, PER_HISTORY);
	rig_free(&rig);
}

static void a_start_or_a_pause_shortens_a_history_but_is_no_loss(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	run(&rig, 400 * NS_PER_MS);
	add_gap(&rig, RECORD_BEFORE_PAUSE, rig.now, rig.now + 200 * NS_PER_MS);
	rig.now += 200 * NS_PER_MS;
	run(&rig, 100 * NS_PER_MS);

	struct before_extent extent = before_keep(&rig.buffer, rig.now);

	assert_int_equal(extent.sampled_ns, 500 * NS_PER_MS);
	assert_false(extent.lost);
	add_gap(&rig, RECORD_BEFORE_LOSS, rig.now - PERIOD, rig.now);
	extent = before_keep(&rig.buffer, rig.now);
	assert_int_equal(extent.sampled_ns, 500 * NS_PER_MS - PERIOD);
	assert_true(extent.lost);
	run(&rig, LENGTH);
	assert_whole(&rig, rig.now, PER_HISTORY);
	rig_free(&rig);
}

static void a_window_that_is_backdated_has_its_history_or_a_loss(void **state UNUSED)
{
	struct rig rig = rig_new(ROOMY);

	rig.buffer.backdating_ns = 2 * NS_PER_S;
	run(&rig, 10 * NS_PER_S);
	assert_whole(&rig, rig.now - 2 * NS_PER_S, PER_HISTORY);
	assert_true(before_keep(&rig.buffer, rig.now - 3 * NS_PER_S).lost);
	rig_free(&rig);

	/* What may never be needed is dropped before anything is named. */
	rig = rig_new(ROOMY / 2);
	rig.buffer.backdating_ns = 10 * NS_PER_S;
	run(&rig, 20 * NS_PER_S);
	assert_int_equal(rig.named, 0);
	assert_whole(&rig, rig.now, PER_HISTORY);
	rig_free(&rig);
}

static void the_rate_follows_the_length_and_the_budget(void **state UNUSED)
{
	const struct costs costs = {.tick_ns = 4000, .trap_ns = 250};

	assert_in_range(NS_PER_S / before_wanted_period(NS_PER_MS), 490, 499);
	assert_in_range(NS_PER_S / before_wanted_period(NS_PER_S), 240, 249);
	assert_in_range(NS_PER_S / before_wanted_period(300 * NS_PER_S), 19, 20);
	/* A quarter of 2% is 5 ms a second, and a round of 50 CPUs takes 250 us. */
	assert_in_range(NS_PER_S / before_affordable_period(0.02, 50, costs), 19, 20);
	assert_in_range(before_affordable_period(1e-9, 50, costs), NS_PER_S, 2 * NS_PER_S);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_what_is_kept_is_named_and_the_rest_goes),
		cmocka_unit_test(a_window_that_hangs_keeps_its_history),
		cmocka_unit_test(a_sample_is_stored_once_in_each_capture),
		cmocka_unit_test(short_of_memory_samples_are_named_and_then_lost),
		cmocka_unit_test(code_that_moves_is_named_at_once),
		cmocka_unit_test(a_start_or_a_pause_shortens_a_history_but_is_no_loss),
		cmocka_unit_test(a_window_that_is_backdated_has_its_history_or_a_loss),
		cmocka_unit_test(the_rate_follows_the_length_and_the_budget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
