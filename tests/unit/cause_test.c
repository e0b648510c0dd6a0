/* The critical path, on made-up histories. Times are in microseconds. */
#include <sys/param.h>

#include "../support/scene.h"
#include "seeded.h"

#define EPOLL "loop|ep_poll_[k]"
#define TOKEN 77

static struct scene scene;

#define WAIT(...) scene_wait(&scene, __VA_ARGS__)
#define RUN(...) scene_run(&scene, __VA_ARGS__)

static int begin(void **state)
{
	(void)state;
	scene_begin(&scene, 0, 64 << 20);
	return 0;
}

static int end(void **state)
{
	(void)state;
	scene_free(&scene);
	return scene.history.bytes || scene.history.raw_bytes;
}

static void begin_again(uint64_t followed_from, size_t byte_limit)
{
	scene_free(&scene);
	scene_begin(&scene, followed_from, byte_limit);
}

/* "500 1:lock 2:disk=/a@flush, ...": each part's length, and each link's outermost function. */
static void expect_path(struct explanation explanation, const char *expected)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	vec_for_each(part, &explanation.path.parts) {
		fprintf(out, "%s%lu", part == explanation.path.parts.items ? "" : ", ",
			(unsigned long)((part->duration_ns + 500) / 1000));
		for (const struct path_link *link = part->links;
		     link < part->links + part->link_count; link++) {
			fprintf(out, " %u:%s", link->thread.tid, reason_name(link->reason));
			if (link->resource ?: link->cgroup)
				fprintf(out, "=%s", link->resource ?: link->cgroup);
			if (link->stack)
				fprintf(out, "@%s",
					link->stack->locations[link->stack->count - 1]
						->frames->function);
		}
	}
	fclose(out);
	explanation_free(&explanation);
	assert_string_equal(text, expected);
}

static void expect_wait(uint32_t tid, struct wait wait, const char *expected)
{
	expect_path(scene_explain_wait(&scene, tid, wait), expected);
}

static void a_chain_ends_at_its_root(void **state)
{
	(void)state;
	RUN(9, 0, 9000, "decoy");
	WAIT(3, 1000, 8000, .on = PG_ON_DISK, .name = "/log", .stack = "flush", .waker = 9);
	RUN(3, 8000, 9000, "tidy");
	WAIT(2, 500, 9000, .on = PG_ON_FUTEX, .futex = 32, .waker = 3, .stack = "middle");
	expect_wait(1, WAIT(1, 2000, 9000, 100, PG_ON_FUTEX, 2, 16, .stack = "first"),
		    "6000 1:lock@first 2:lock@middle 3:disk=/log@flush, "
		    "1000 1:lock@first 2:lock@middle 3:cpu@tidy, 100 1:preempted@first");
	assert_in_range(scene.named, 4, 13);
}

static void convoy(bool share_a_futex)
{
	RUN(100, 0, 5000, "slow");
	/* The last to come are served first, and were asleep for other reasons until they came. */
	for (uint32_t tid = 2; tid < 22; tid++) {
		WAIT(tid, 0, 4000 - tid, .on = PG_ON_TIMER, .stack = "nap");
		WAIT(tid, 4000, 5000 + tid - 2, 0, PG_ON_FUTEX, tid == 2 ? 100 : tid - 1,
		     share_a_futex ? 16 : tid * 64, .stack = share_a_futex ? NULL : "enter");
	}

	struct explanation result = scene_explain_wait(
		&scene, 1, WAIT(1, 1000, 5020, 0, PG_ON_FUTEX, 21, 16, .stack = "enter"));

	assert_int_equal(result.path.parts.count, 21);
	result.path.parts.count = 2;
	expect_path(result, "4000 1:lock@enter 100:cpu@slow, 1 1:lock@enter 2:cpu");
}

static void a_convoy_is_rooted_in_its_slow_holder(void **state)
{
	(void)state;
	convoy(true);
}

static void so_is_one_whose_waiters_have_a_futex_each(void **state)
{
	(void)state;
	convoy(false);
}

static void a_latecomer_answers_only_for_its_own_turn(void **state)
{
	(void)state;
	RUN(2, 0, 5000, "slow");
	WAIT(3, 100, 5000, 0, PG_ON_FUTEX, 2, 16);
	WAIT(4, 0, 4900, .on = PG_ON_TIMER, .stack = "nap");
	RUN(4, 4900, 5300, "barge");
	expect_wait(1, WAIT(1, 1000, 5300, 0, PG_ON_FUTEX, 4, 16),
		    "4000 1:lock 2:cpu@slow, 300 1:lock 4:cpu@barge");
}

static void timed_waits_on_one_address_are_joined(void **state)
{
	(void)state;
	RUN(2, 0, 9000, "slow");

	const struct wait alone =
		WAIT(1, 0, 1000, .on = PG_ON_FUTEX, .futex = 64, .timed_out = true);
	const struct wait first =
		WAIT(1, 1010, 2000, .on = PG_ON_FUTEX, .futex = 16, .timed_out = true);

	WAIT(1, 2010, 4000, .on = PG_ON_FUTEX, .futex = 20, .timed_out = true);
	WAIT(1, 4010, 9000, 0, PG_ON_FUTEX, 2, 16);
	expect_wait(1, first, "990 1:lock 2:cpu@slow");
	expect_wait(1, alone, "1000 1:sleep");
}

static void an_alarm_does_not_end_the_wait_for_a_latch(void **state)
{
	(void)state;
	WAIT(2, 0, 9000, .on = PG_ON_CLIENT, .name = ":5432");

	const struct wait first = WAIT(1, 0, 5000, .on = PG_ON_LATCH, .stack = "row");

	WAIT(1, 6000, 9000, 0, PG_ON_LATCH, 2, .stack = "row");
	expect_wait(1, first, "5000 1:lock@row 2:client=:5432");
}

static void a_runtime_names_its_own_lock(void **state)
{
	(void)state;
	RUN(2, 0, 9000, "slow");

	const struct wait first = WAIT(1, 0, 5000, .on = PG_ON_FUTEX, .futex = 16,
				       .timed_out = true, .stack = "take_gil");

	WAIT(1, 5010, 9000, 0, PG_ON_FUTEX, 2, 96, .stack = "take_gil");
	expect_wait(1, first, "5000 1:gil@take_gil 2:cpu@slow");
}

static void a_run_without_samples_is_named_by_its_end(void **state)
{
	(void)state;
	RUN(2, 0, 1000, "earlier");
	RUN(2, 5080, 5080, "release");
	expect_wait(1, WAIT(1, 5000, 5080, 0, PG_ON_FUTEX, 2, 16), "80 1:lock 2:cpu@release");
}

static void a_preempted_thread_goes_on_with_the_same_work(void **state)
{
	(void)state;
	RUN(2, 0, 100, "earlier");
	WAIT(2, 100, 200, .on = PG_ON_TIMER);
	WAIT(2, 1000, 1000, 2000);
	RUN(2, 3000, 3100, "slow");
	expect_wait(1, WAIT(1, 300, 3100, 0, PG_ON_FUTEX, 2, 16),
		    "700 1:lock 2:cpu@slow, 2000 1:lock 2:preempted@slow, 100 1:lock 2:cpu@slow");
}

static void a_wait_without_a_stack_has_that_of_its_site(void **state)
{
	(void)state;
	WAIT(2, 0, 1000, .on = PG_ON_DISK, .site = 5, .stack = "flush");
	WAIT(2, 1000, 2000, .on = PG_ON_DISK, .site = 7);
	WAIT(2, 2000, 3000, .on = PG_ON_DISK, .site = 5);
	expect_wait(1, WAIT(1, 1000, 3000, 0, PG_ON_FUTEX, 2, 16),
		    "1000 1:lock 2:disk, 1000 1:lock 2:disk@flush");
}

static void samples_speak_only_for_a_run_that_they_mostly_saw(void **state)
{
	(void)state;
	begin_again(3000, 64 << 20);
	RUN(2, 3000, 5000, "slow");
	expect_wait(1, WAIT(1, 2000, 5000, 0, PG_ON_FUTEX, 2, 16), "3000 1:lock 2:cpu@slow");
	expect_wait(3, WAIT(3, 0, 5000, 0, PG_ON_PIPE, 2),
		    "3000 3:pipe 2:cpu, 2000 3:pipe 2:cpu@slow");
}

static void runnable_time_has_a_quota_or_a_holder(void **state)
{
	(void)state;
	RUN(2, 0, 1000, "hog");
	expect_wait(1, WAIT(1, 0, 0, 1000, .holder = 2), "1000 1:preempted 2:cpu@hog");
	expect_wait(1, WAIT(1, 2000, 2000, 1000, .holder = 8, .outsider = true, .throttled = 700),
		    "700 1:throttled=/shop, 300 1:preempted 8:cpu=/outside");
	expect_wait(1, WAIT(1, 4000, 5000, 0, PG_ON_PIPE, 8, .outsider = true),
		    "1000 1:pipe 8:other=/outside");
}

static void a_deadlock_has_both_stacks(void **state)
{
	(void)state;
	WAIT(2, 0, 9000, 0, PG_ON_FUTEX, 1, 32, .stack = "b_then_a", .unfinished = true);
	expect_wait(
		1,
		WAIT(1, 10, 9000, 0, PG_ON_FUTEX, 2, 16, .stack = "a_then_b", .unfinished = true),
		"8990 1:lock@a_then_b 2:lock@b_then_a");
}

static void lost_records_are_not_guessed(void **state)
{
	(void)state;
	scene_period(&scene, RECORD_GAP, 2000, 3000);
	RUN(2, 0, 2000, "slow");
	RUN(2, 3000, 4000, "slow");
	/* A wait from 4000 to 6000 is missing. */
	WAIT(2, 7000, 8000, .on = PG_ON_TIMER, .ran_from = 6000);
	expect_wait(1, WAIT(1, 1000, 8000, 0, PG_ON_FUTEX, 2, 16),
		    "5000 1:lock 2:other, 1000 1:lock 2:cpu, 1000 1:lock 2:sleep");
	RUN(4, 0, 2000, "slow");
	RUN(4, 3000, 4000, "slow");
	expect_wait(3, WAIT(3, 1000, 4000, 0, PG_ON_FUTEX, 4, 48),
		    "1000 3:lock 4:cpu@slow, 1000 3:lock 4:other, 1000 3:lock 4:cpu@slow");
}

static void waits_without_records_keep_their_time(void **state)
{
	(void)state;
	RUN(2, 0, 1000, "slow");
	WAIT(2, 4000, 5000, .on = PG_ON_DISK, .stack = "flush",
	     .unsent = {3, true, 2500 * NS_PER_US, 500 * NS_PER_US});
	expect_wait(1, WAIT(1, 0, 5000, 0, PG_ON_FUTEX, 2, 16),
		    "1000 1:lock 2:cpu@slow, 2500 1:lock 2:disk@flush, 500 1:lock 2:preempted, "
		    "1000 1:lock 2:disk@flush");
}

static void a_long_chain_keeps_its_root(void **state)
{
	(void)state;
	RUN(500, 0, 1000, "root");
	for (uint32_t tid = 499; tid > 1; tid--)
		WAIT(tid, 0, 1000, 0, PG_ON_PIPE, tid + 1);

	struct explanation result =
		scene_explain_wait(&scene, 1, WAIT(1, 0, 1000, 0, PG_ON_PIPE, 2));

	assert_int_equal(result.path.parts.count, 1);
	assert_int_equal(result.path.links.count, MAX_CHAIN);
	assert_int_equal(result.path.links.items[MAX_CHAIN - 1].thread.tid, 500);
	explanation_free(&result);
}

static void a_restless_root_makes_few_parts(void **state)
{
	(void)state;
	uint64_t on_disk = 0;

	for (uint64_t time = 0; time < 1000000; time += 100)
		WAIT(2, time + 25, time + 100, .on = PG_ON_DISK);

	struct explanation result =
		scene_explain_wait(&scene, 1, WAIT(1, 0, 1000000, 0, PG_ON_FUTEX, 2, 16));

	vec_for_each(part, &result.path.parts)
		on_disk += part->links[1].reason == REASON_DISK ? part->duration_ns : 0;
	assert_in_range(result.path.parts.count, 100, 512);
	assert_in_range(on_disk, 700 * NS_PER_MS, 800 * NS_PER_MS);
	explanation_free(&result);
}

static void turn(uint32_t tid, uint64_t time, enum pg_mark_kind kind, uint64_t token)
{
	scene_mark(&scene, time, token, (struct mark){.kind = kind, .thread = scene_thread(tid)});
}

#define READ(tid, time, token) turn(tid, time, PG_MARK_REQUEST_READ, token)
#define SENT(tid, time, token) turn(tid, time, PG_MARK_REQUEST_SENT, token)

static void answer(uint32_t tid, uint64_t time, const char *peer, uint32_t asker, uint64_t asked,
		   uint64_t arrived)
{
	scene_mark(&scene, time, hash_text(0, peer),
		   (struct mark){.kind = PG_MARK_PEER_READ,
				 .thread = scene_thread(tid),
				 .socket = {.kind = PG_ON_PEER, .name = peer},
				 .arrived = scene_time(arrived),
				 .asked_at = scene_time(asked),
				 .asked_by = asker});
}

struct served {
	uint64_t arrived;
	uint32_t reader;
	uint64_t read;
	uint32_t replier; /* 0 if it timed out */
	uint64_t end;
	struct pg_client_wait client;
};

static struct explanation explain(struct served served)
{
	static struct request_facts facts;
	const struct window window = {
		.thread = scene_thread(served.replier ?: served.reader),
		.end = served.replier ? PG_END_CLOSE : PG_END_TIMEOUT,
		.start = scene_time(served.arrived),
		.duration_ns = (served.end - served.arrived) * NS_PER_US,
		.request = &facts,
	};

	facts = (struct request_facts){
		.read_at = served.reader ? scene_time(served.read) : 0,
		.reader = scene_thread(served.reader),
		.replied_at = served.replier ? scene_time(served.end) : 0,
		.ran_from = served.replier ? scene_resumed(&scene, served.replier) : 0,
		.client_waits = {served.client},
		.address = ":80",
	};
	return explain_request(&scene.history, &window, TOKEN);
}

#define EXPLAIN(...) explain((struct served){.arrived = __VA_ARGS__})

/* All of the request's samples are in FUNCTION, and there are COUNT. */
static struct explanation with_samples(struct explanation explanation, const char *function,
				       size_t count)
{
	vec_for_each(sample, &explanation.samples)
		assert_string_equal((*sample)->stack->locations[0]->frames->function, function);
	assert_int_equal(explanation.samples.count, count);
	return explanation;
}

static void an_unread_request_is_behind_what_its_reader_did(void **state)
{
	(void)state;
	RUN(1, 0, 5000, "stall");
	RUN(1, 5000, 5500, "ours");
	expect_path(with_samples(EXPLAIN(1000, 1, 5000, 1, 5500), "ours", 5),
		    "4000 1:queue=:80 1:cpu@stall, 500 1:cpu");
	expect_path(EXPLAIN(1000, .end = 2000), "1000 0:queue=:80");
}

static void a_request_is_handed_to_an_idle_worker(void **state)
{
	(void)state;
	RUN(1, 1000, 2000, "ours");
	WAIT(2, 0, 2000, 0, PG_ON_PIPE, 1, .stack = "idle");
	RUN(1, 2000, 6000, "another");
	RUN(2, 2000, 3000, "ours");
	RUN(3, 0, 5000, "holder");
	WAIT(2, 3000, 5000, 0, PG_ON_FUTEX, 3, 16);
	RUN(2, 5000, 6000, "ours");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 2, 6000), "ours", 30),
		    "1000 1:cpu, 1000 2:cpu, 2000 2:lock 3:cpu@holder, 1000 2:cpu");
}

static void a_request_waits_for_a_busy_worker(void **state)
{
	(void)state;
	/* The reader is still asleep at the end, so its wait has no record. */
	RUN(1, 1000, 1200, "ours");
	WAIT(2, 0, 4000, .on = PG_ON_DISK, .stack = "another");
	SENT(2, 4000, 5);
	WAIT(2, 4100, 6000, .on = PG_ON_TIMER, .stack = "nap");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 2, 6000), "ours", 2),
		    "250 1:cpu, 2750 2:queue=:80 2:disk@another, 100 2:cpu, 1900 2:sleep@nap");
}

static void a_worker_hands_its_result_back_to_the_loop(void **state)
{
	(void)state;
	WAIT(2, 0, 1100, 0, PG_ON_FUTEX, 1, 16);
	RUN(2, 1100, 5000, "ours");
	WAIT(1, 1200, 5000, 0, PG_ON_LATCH, 2, .stack = EPOLL);
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 5100), "ours", 39),
		    "100 1:cpu, 3900 2:cpu, 100 1:cpu");
}

static void a_worker_that_was_busy_before_is_not_taken_for_ours(void **state)
{
	(void)state;
	RUN(2, 0, 5000, "whose");
	WAIT(1, 1000, 5000, 0, PG_ON_LATCH, 2, .stack = EPOLL);
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 5100), "", 0),
		    "4000 2:other 2:cpu@whose, 100 1:cpu");
}

static void a_batch_of_commands_is_cut_by_its_reads(void **state)
{
	(void)state;
	RUN(1, 1000, 1200, "ours");
	READ(1, 1200, 5);
	RUN(1, 1200, 6000, "keys");
	SENT(1, 6000, 5);
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6020), "ours", 2),
		    "200 1:cpu, 4800 1:queue=:80 1:cpu@keys, 20 1:cpu");
}

static void time_between_one_read_and_another_reply_is_nobodys(void **state)
{
	(void)state;
	READ(1, 1020, 5);
	RUN(1, 1020, 6020, "whose");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6020), "", 0),
		    "20 1:cpu, 5000 1:other 1:cpu@whose");
}

static void unless_it_is_spent_in_the_callback_that_read(void **state)
{
	(void)state;
	RUN(1, 1000, 5000, "readQueryFromClient|keys");
	RUN(1, 5000, 6000, "aeMain|beforeSleep");
	SENT(1, 6000, 5);
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6020), "keys", 40),
		    "3950 1:cpu, 1050 1:other 1:cpu@aeMain, 20 1:cpu");
}

static void a_loop_waits_for_a_peer_while_it_serves_others(void **state)
{
	(void)state;
	WAIT(1, 1200, 2000, .on = PG_ON_CLIENT, .stack = EPOLL);
	READ(1, 2000, 5);
	RUN(1, 2000, 6000, "another");
	SENT(1, 6000, 5);
	answer(1, 6000 + 10, "db:5432", 1, 1100, 5000);
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6100), "", 0),
		    "100 1:cpu, 3900 1:peer=db:5432, 1010 1:queue=:80 1:cpu@another, 90 1:cpu");
}

static void a_callback_after_a_loops_wait_is_nobodys(void **state)
{
	(void)state;
	WAIT(1, 1200, 2000, .on = PG_ON_POLL, .timed_out = true, .stack = "uv_run|ep_poll_[k]");
	RUN(1, 2000, 5000, "uv_run|tidy");
	WAIT(1, 5000, 6000, .on = PG_ON_POLL, .timed_out = true, .stack = "uv_run|ep_poll_[k]");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6100), "", 0),
		    "200 1:cpu, 800 1:sleep@uv_run, 3000 1:other 1:cpu@uv_run, "
		    "1000 1:sleep@uv_run, 100 1:cpu");
}

static void so_is_one_after_another_reply(void **state)
{
	(void)state;
	READ(1, 1200, 5);
	SENT(1, 2000, 5);
	RUN(1, 2000, 6000, "uv_run|tidy");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6000), "", 0),
		    "200 1:cpu, 800 1:queue=:80 1:cpu@uv_run, 4000 1:other 1:cpu@uv_run");
}

static void so_is_a_timer_that_follows_without_a_wait(void **state)
{
	(void)state;
	RUN(1, 1000, 2000, "ours");
	RUN(1, 2000, 6000, "uv__run_timers|tidy");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6000), "ours", 10),
		    "1050 1:cpu, 3950 1:other 1:cpu@uv__run_timers");
}

static void a_thread_that_polls_for_its_one_request_keeps_its_work(void **state)
{
	(void)state;
	WAIT(1, 1200, 2000, .on = PG_ON_POLL, .timed_out = true, .stack = "pg_sleep|ep_poll_[k]");
	RUN(1, 2000, 6000, "ours");
	expect_path(with_samples(EXPLAIN(1000, 1, 1000, 1, 6000), "ours", 40),
		    "200 1:cpu, 800 1:sleep@pg_sleep, 4000 1:cpu");
}

static void answers_that_are_read_in_a_batch_are_not_mixed_up(void **state)
{
	(void)state;
	answer(1, 5000, "ours:1", 1, 1100, 5000);
	answer(1, 5010, "theirs:2", 1, 3000, 5000);
	SENT(1, 5020, TOKEN);
	SENT(1, 5030, 5);
	expect_path(EXPLAIN(1000, 1, 1000, 1, 5020),
		    "100 1:cpu, 3900 1:peer=ours:1, 10 1:queue=:80 1:cpu, 10 1:cpu");
}

static void a_thread_that_blocks_for_its_peer_keeps_its_stack(void **state)
{
	(void)state;
	WAIT(1, 1200, 5000, .on = PG_ON_PEER, .name = "db:5432", .stack = "fetch");
	answer(1, 5010, "db:5432", 1, 1100, 5000);
	expect_path(EXPLAIN(1000, 1, 1000, 1, 5100),
		    "200 1:cpu, 3800 1:peer=db:5432@fetch, 100 1:cpu");
}

static void a_goroutine_sleeps_and_goes_on_elsewhere(void **state)
{
	(void)state;
	WAIT(1, 1100, 3000, .on = PG_ON_FUTEX, .futex = 16, .timed_out = true);
	WAIT(3, 0, 5000, .on = PG_ON_POLL, .timed_out = true);
	WAIT(2, 0, 5020, 0, PG_ON_FUTEX, 3, 32);
	expect_path(EXPLAIN(1000, 1, 1000, 2, 5100),
		    "100 1:cpu, 3900 3:sleep, 20 3:other 3:cpu, 80 2:cpu");
}

static void one_timer_can_end_the_sleep_of_two_requests(void **state)
{
	(void)state;
	WAIT(1, 1100, 5000, .on = PG_ON_POLL, .timed_out = true);
	SENT(1, 5040, 5);
	expect_path(EXPLAIN(1000, 1, 1000, 1, 5100),
		    "100 1:cpu, 3900 1:sleep, 40 1:queue=:80 1:cpu, 60 1:cpu");
}

static void time_for_the_client_is_the_clients(void **state)
{
	(void)state;
	SENT(1, 1100, TOKEN);
	READ(1, 1200, 5);
	RUN(1, 1200, 5000, "another");
	SENT(1, 5000, 5);
	expect_path(EXPLAIN(1000, 1, 1000, 1, 5100,
			    .client = {scene_time(1100), scene_time(4000), 2900 * NS_PER_US}),
		    "100 1:cpu, 2900 1:client=:80, 1000 1:queue=:80 1:cpu@another, 100 1:cpu");
}

static void an_unanswered_request_is_followed_forward(void **state)
{
	(void)state;
	RUN(2, 0, 9000, "holder");
	WAIT(1, 1100, 9000, 0, PG_ON_FUTEX, 2, 16, .stack = "enter", .unfinished = true);
	expect_path(EXPLAIN(1000, 1, 1000, .end = 9000),
		    "100 1:cpu, 7900 1:lock@enter 2:cpu@holder");
}

static void a_request_with_lost_marks_gets_no_samples(void **state)
{
	(void)state;
	scene_period(&scene, RECORD_GAP, 2000, 3000);
	RUN(1, 1000, 5000, "whose");

	const struct explanation result = EXPLAIN(1000, 1, 1000, 1, 5000);

	assert_true(result.lost_samples);
	expect_path(with_samples(result, "", 0), "4000 1:other");
}

static void the_history_keeps_to_its_limit(void **state)
{
	(void)state;
	const size_t limit = 1 << 20;

	begin_again(0, limit);
	for (uint32_t round = 0; round < 20000; round++) {
		const uint64_t time = round * 100ULL;

		RUN(2, time, time + 100, "slow");
		READ(3 + round, time, round);
		WAIT(3 + round, time, time + 50, 0, PG_ON_FUTEX, 2, 16 + round * 8ULL,
		     .stack = "wait");
		assert_in_range(scene.history.bytes, 1, limit);
	}
	assert_in_range(scene.history.threads.count + scene.history.tokens.count +
				scene.history.releases.count,
			100, limit / 200);

	struct explanation result =
		scene_explain_wait(&scene, 1, WAIT(1, 0, 2000000, 0, PG_ON_PIPE, 2));

	assert_int_equal(result.path.parts.count, 2);
	assert_int_equal(result.path.parts.items[0].links[1].reason, REASON_OTHER);
	assert_int_equal(result.path.parts.items[1].links[1].reason, REASON_CPU);
	explanation_free(&result);
}

static void stacks_are_named_in_time_or_never(void **state)
{
	(void)state;
	const uint64_t later = scene_time(0) + 60 * NS_PER_S;

	RUN(2, 0, 1000, "unneeded");
	scene_period(&scene, RECORD_FOLLOWING, 0, 1000);
	scene_period(&scene, RECORD_FOLLOWING, 5000, PG_NEVER);
	RUN(2, 5000, 5300, "perhaps_needed");
	assert_int_equal(history_tidy(&scene.history, PG_NEVER, scene_time(6000)), scene_time(50));
	assert_int_equal(scene.named, 0);
	assert_int_equal(history_tidy(&scene.history, PG_NEVER, later), later);
	assert_int_equal(scene.named, 3);
	scene_period(&scene, RECORD_FOLLOWING, 5000, 6000);
	history_tidy(&scene.history, scene_time(5000), later);
	assert_int_equal(scene.history.threads.count, 1);
	history_tidy(&scene.history, PG_NEVER, later);
	assert_int_equal(scene.history.bytes, 0);
}

static void add_anything(uint64_t time)
{
	static const char *const stacks[] = {NULL, "a", "b", EPOLL, "take_gil"};
	const uint32_t tid = 1 + random_below(4);
	const uint64_t from = time - random_below(MIN(time, 600));
	const uint64_t runnable = random_below(2) * random_below(time - from + 1);

	if (!random_below(4))
		RUN(tid, random_below(2) ? from : time, time, "a");
	else if (!random_below(3))
		turn(tid, time, random_below(3), random_below(2) ? TOKEN : random_below(3));
	else if (!random_below(4))
		answer(tid, time, random_below(2) ? "x" : "y", random_below(5), from,
		       random_below(time));
	else if (!random_below(40))
		scene_period(&scene, random_below(2) ? RECORD_GAP : RECORD_FOLLOWING, from, time);
	else
		WAIT(tid, from, time - runnable, runnable, random_below(PG_ON_KERNEL + 1),
		     random_below(5), 16 * random_below(3),
		     .stack = stacks[random_below(ARRAY_SIZE(stacks))],
		     .timed_out = !random_below(4), .site = random_below(3),
		     .unfinished = !random_below(20), .holder = random_below(5),
		     .throttled = random_below(2) * random_below(300),
		     .ran_from = random_below(2) * random_below(time),
		     .unsent = {random_below(2), random_below(2), random_below(400000),
				random_below(400000)});
}

static void expect_whole(struct explanation result, uint64_t from, uint64_t until)
{
	uint64_t time = scene_time(from);

	vec_for_each(part, &result.path.parts) {
		assert_int_equal(part->start, time);
		assert_in_range(part->duration_ns, 1, scene_time(until) - time);
		assert_in_range(part->link_count, 1, MAX_CHAIN);
		time += part->duration_ns;
	}
	assert_int_equal(time, scene_time(until));
	explanation_free(&result);
}

/* Even from records that contradict one another. */
static void the_parts_always_add_up(void **state)
{
	(void)state;
	random_seed(1);
	for (int round = 0; round < 2000; round++) {
		const uint64_t from = random_below(2000);
		const uint64_t client = scene_time(random_below(6000));

		begin_again(random_below(3000), random_below(4) ? 64 << 20 : 16384);
		for (uint64_t time = 1; time < 6000; time += random_below(200))
			add_anything(time);
		expect_whole(EXPLAIN(from, random_below(5), random_below(6000), random_below(5),
				     5000,
				     .client = {client, client + 900000,
						random_below(2) * random_below(900001)}),
			     from, 5000);
		expect_whole(scene_explain_wait(
				     &scene, 9,
				     WAIT(9, from, 5000, 0, PG_ON_FUTEX, 1 + random_below(4), 16)),
			     from, 5000);
	}
}

static enum reason blocking(const char *own, const char *waker, const char *waker_comm)
{
	const char *names[2][MAX_KERNEL_FRAMES];

	return reason_of_blocking(kernel_frames_of(synthetic_stack(&scene.stacks, own), names[0]),
				  kernel_frames_of(synthetic_stack(&scene.stacks, waker), names[1]),
				  waker_comm);
}

static void kernel_stacks_give_reasons(void **state)
{
	(void)state;
	assert_int_equal(blocking("f|futex_wait_[k]", "", "app"), REASON_LOCK);
	assert_int_equal(blocking("f|futex_wait_[k]", "", "[timer]"), REASON_SLEEP);
	assert_int_equal(blocking("f|vfs_fsync_[k]|__mutex_lock_[k]", "", NULL), REASON_DISK);
	assert_int_equal(blocking("f|try_to_free_pages_[k]|io_schedule_[k]", "", NULL),
			 REASON_MEMORY);
	assert_int_equal(blocking(EPOLL, "kill_pid_info_[k]", "postgres"), REASON_LOCK);
	assert_int_equal(blocking("f|__do_sys_pause_[k]", "kill_pid_info_[k]", "sh"), REASON_OTHER);
	assert_int_equal(blocking(EPOLL, "", "[network]"), REASON_OTHER);
	assert_int_equal(blocking("pipe_read", "", NULL), REASON_OTHER);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_chain_ends_at_its_root),
		TEST(a_convoy_is_rooted_in_its_slow_holder),
		TEST(so_is_one_whose_waiters_have_a_futex_each),
		TEST(a_latecomer_answers_only_for_its_own_turn),
		TEST(timed_waits_on_one_address_are_joined),
		TEST(an_alarm_does_not_end_the_wait_for_a_latch),
		TEST(a_runtime_names_its_own_lock),
		TEST(a_run_without_samples_is_named_by_its_end),
		TEST(a_preempted_thread_goes_on_with_the_same_work),
		TEST(a_wait_without_a_stack_has_that_of_its_site),
		TEST(samples_speak_only_for_a_run_that_they_mostly_saw),
		TEST(runnable_time_has_a_quota_or_a_holder),
		TEST(a_deadlock_has_both_stacks),
		TEST(lost_records_are_not_guessed),
		TEST(waits_without_records_keep_their_time),
		TEST(a_long_chain_keeps_its_root),
		TEST(a_restless_root_makes_few_parts),
		TEST(an_unread_request_is_behind_what_its_reader_did),
		TEST(a_request_is_handed_to_an_idle_worker),
		TEST(a_request_waits_for_a_busy_worker),
		TEST(a_worker_hands_its_result_back_to_the_loop),
		TEST(a_worker_that_was_busy_before_is_not_taken_for_ours),
		TEST(a_batch_of_commands_is_cut_by_its_reads),
		TEST(time_between_one_read_and_another_reply_is_nobodys),
		TEST(unless_it_is_spent_in_the_callback_that_read),
		TEST(a_loop_waits_for_a_peer_while_it_serves_others),
		TEST(a_callback_after_a_loops_wait_is_nobodys),
		TEST(so_is_one_after_another_reply),
		TEST(so_is_a_timer_that_follows_without_a_wait),
		TEST(a_thread_that_polls_for_its_one_request_keeps_its_work),
		TEST(answers_that_are_read_in_a_batch_are_not_mixed_up),
		TEST(a_thread_that_blocks_for_its_peer_keeps_its_stack),
		TEST(a_goroutine_sleeps_and_goes_on_elsewhere),
		TEST(one_timer_can_end_the_sleep_of_two_requests),
		TEST(time_for_the_client_is_the_clients),
		TEST(an_unanswered_request_is_followed_forward),
		TEST(a_request_with_lost_marks_gets_no_samples),
		TEST(the_history_keeps_to_its_limit),
		TEST(stacks_are_named_in_time_or_never),
		TEST(the_parts_always_add_up),
		TEST(kernel_stacks_give_reasons),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
