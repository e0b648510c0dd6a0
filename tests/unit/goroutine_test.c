/* Whom a parked goroutine waits for, on made-up histories. Times are in microseconds. */
#include "cause/goroutine.h"

#include "../support/scene.h"
#include "seeded.h"

#define MUTEX 0x1000
#define END 20000

/* Goroutines, and the thread that each of the first two runs on throughout. */
enum {
	HOLDER = 1,
	DECOY,
	WAITER,
	FRONT,
};

static struct scene scene;

static uint32_t id_of(uint64_t goroutine)
{
	return pg_goroutine_id(SCENE_PID, goroutine);
}

static void run(uint32_t tid, uint64_t goroutine, uint64_t from, uint64_t until)
{
	for (uint64_t time = from; time <= until; time += 100) {
		struct record *record = scene_record(RECORD_THREAD_SAMPLE, time, "work");

		record->goroutine = id_of(goroutine);
		record->sample = (struct sample){.thread = scene_thread(tid),
						 .time = record->time,
						 .weight = 100 * NS_PER_US};
		history_add(&scene.history, record);
	}
}

static void sight_parked(uint64_t goroutine, uint64_t time, uint64_t lock)
{
	scene_wait(&scene, id_of(goroutine), time - 100, time, .on = PG_ON_FUTEX, .futex = lock,
		   .stack = "lock");
}

static void see_readied(uint64_t goroutine, uint32_t readier, uint64_t time)
{
	struct record *record = scene_record(RECORD_MARK, time, NULL);

	record->goroutine = id_of(readier);
	record->token = id_of(goroutine);
	record->mark = (struct mark){.kind = PG_MARK_READIED,
				     .thread = scene_thread(id_of(goroutine)),
				     .asked_by = readier};
	history_add(&scene.history, record);
}

/* The waiter reads its request on a third thread, and answers on the decoy's. */
static int begin(void **state)
{
	(void)state;
	scene_begin(&scene, 0, 64 << 20);
	run(HOLDER, HOLDER, 0, END - 200);
	run(DECOY, DECOY, 0, END - 100);
	return 0;
}

static int end(void **state)
{
	(void)state;
	scene_free(&scene);
	return 0;
}

/* How long the waiter was locked out by what ran on the thread TID. */
static uint64_t time_behind(uint32_t tid)
{
	struct request_facts facts = {.read_at = scene_time(1000),
				      .reader = scene_thread(3),
				      .replied_at = scene_time(END)};
	const struct window window = {.thread = scene_thread(DECOY),
				      .end = PG_END_CLOSE,
				      .start = facts.read_at,
				      .duration_ns = facts.replied_at - facts.read_at,
				      .goroutine = WAITER,
				      .request = &facts};
	struct service service = {};
	uint64_t ns = 0;

	goroutine_serve(&scene.history, &window, &service);
	vec_for_each(span, &service.spans)
		if (span->reason == REASON_LOCK && span->busy && span->behind.thread.tid == tid)
			ns += span->end - span->start;
	vec_free(&service.spans);
	return ns / NS_PER_US;
}

static void without_a_mark_the_readier_is_the_one_that_ran_before(void **state)
{
	(void)state;
	sight_parked(WAITER, 1200, MUTEX);
	assert_in_range(time_behind(DECOY), 18500, 19000);
}

static void a_mark_names_the_readier(void **state)
{
	(void)state;
	sight_parked(WAITER, 1200, MUTEX);
	see_readied(WAITER, HOLDER, END - 200);
	assert_in_range(time_behind(HOLDER), 18500, 19000);
}

static void a_readier_answers_only_for_the_time_since_the_waiter_in_front(void **state)
{
	(void)state;
	sight_parked(WAITER, 1200, MUTEX);
	sight_parked(FRONT, 1200, MUTEX);
	see_readied(FRONT, HOLDER, 15000);
	assert_int_equal(time_behind(HOLDER), 14000);
}

/* Its last run is taken to start halfway from the decoy's last sample, before this mark. */
static void a_waiter_in_front_counts_though_it_left_only_just_before(void **state)
{
	(void)state;
	sight_parked(WAITER, 1200, MUTEX);
	sight_parked(FRONT, 1200, MUTEX);
	see_readied(FRONT, HOLDER, END - 10);
	assert_in_range(time_behind(HOLDER), 18500, 19000);
}

static void a_waiter_for_another_lock_in_the_same_place_is_not_in_front(void **state)
{
	(void)state;
	sight_parked(WAITER, 1200, MUTEX);
	sight_parked(FRONT, 1200, MUTEX + 8);
	see_readied(FRONT, HOLDER, 15000);
	assert_int_equal(time_behind(HOLDER), 0);
}

/* The reader's thread tells nothing for long, so its run is taken to last until the sighting. */
static void a_sighting_that_ends_a_run_counts(void **state)
{
	(void)state;
	run(3, FRONT, 9000, 9000);
	sight_parked(WAITER, 1200, MUTEX);
	see_readied(WAITER, HOLDER, END - 200);
	assert_in_range(time_behind(HOLDER), 18500, 18800);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(without_a_mark_the_readier_is_the_one_that_ran_before),
		TEST(a_mark_names_the_readier),
		TEST(a_readier_answers_only_for_the_time_since_the_waiter_in_front),
		TEST(a_waiter_in_front_counts_though_it_left_only_just_before),
		TEST(a_waiter_for_another_lock_in_the_same_place_is_not_in_front),
		TEST(a_sighting_that_ends_a_run_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
