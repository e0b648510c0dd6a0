/* calls MODE: every way in which a call can begin and end. Each call is logged with its time. */
/* Build flags: -foptimize-sibling-calls -fomit-frame-pointer */
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>

#include "elsewhere.h"

#define FIBERS 3
#define FIBER_STACK_WORDS 8192

static volatile long sink;

static void *scheduler;
static void *fibers[FIBERS];
static int running;

PROBED static void yielding(void)
{
	sleep_ns(MS);
	switch_stack(&fibers[running], scheduler);
	sleep_ns(MS);
}

static void fiber_main(void)
{
	for (;;) {
		TIMED_CALL(yielding());
		switch_stack(&fibers[running], scheduler);
	}
}

static void take_turns(int turns)
{
	static void *stacks[FIBERS][FIBER_STACK_WORDS] __attribute__((aligned(16)));

	for (int i = 0; i < FIBERS; i++) {
		stacks[i][FIBER_STACK_WORDS - 2] = (void *)fiber_main;
		fibers[i] = &stacks[i][FIBER_STACK_WORDS - 2 - SAVED_REGISTERS];
	}
	for (int turn = 0; turn < turns * FIBERS; turn++) {
		running = turn % FIBERS;
		switch_stack(&scheduler, fibers[running]);
	}
}

/* All begin their calls before any goes on to end its own, and that twice. */
static void run_fibers(void)
{
	take_turns(4);
}

/* None ever ends its call. */
static void strand_fibers(void)
{
	take_turns(1);
	wait_for_go();
}

PROBED static void introspect(void)
{
	void *frames[32];

	log_event("stack", "'frames': %d, 'caller': %ld", backtrace(frames, 32),
		  (long)((char *)__builtin_return_address(0) - (char *)introspect));
	sink++;
}

static void look_at_stack(void)
{
	introspect();
	sink++;
}

PROBED static long brief(long value)
{
	sink += value;
	return sink;
}

static void fork_for_each_call(void)
{
	for (int i = 0; i < 200; i++) {
		if (!fork())
			_exit(brief(0) != 0);
		wait(NULL);
	}
}

PROBED static long work_here(long ns)
{
	return spin(ns);
}

static long (*volatile worker)(long) = work_here;

PROBED static long ends_through_pointer(long ns)
{
	return worker(ns + sink);
}

PROBED static long ends_elsewhere(long ns)
{
	return work_elsewhere(ns + sink);
}

static void make_tail_calls(void)
{
	for (int i = 0; i < 3; i++) {
		TIMED_CALL(ends_through_pointer(20 * MS));
		TIMED_CALL(ends_elsewhere(20 * MS));
		/* Neither of these is a part of any call above. */
		work_here(MS);
		work_elsewhere(MS);
	}
}

PROBED static long only_known_by_pointer(long ns)
{
	return worker(ns + sink);
}

static void make_tail_calls_through_pointer(void)
{
	long (*volatile const function)(long) = only_known_by_pointer;

	for (volatile int i = 0; i < 5; i++) {
		TIMED_CALL(function(5 * MS));
		wait_for_go();
	}
}

static jmp_buf escape;

PROBED static void jumper(int really)
{
	sleep_ns(MS);
	if (really)
		longjmp(escape, 1);
}

PROBED static void shallow(void)
{
	jumper(1);
	sink++;
}

PROBED static void deep(int clears)
{
	char buffer[4096];

	if (clears)
		memset(buffer, 0, sizeof(buffer));
	__asm__ volatile("" ::"r"(buffer) : "memory");
	jumper(0);
	sink++;
}

static void jump_then_go_deeper(void)
{
	for (volatile int clears = 0; clears <= 1; clears++) {
		if (!setjmp(escape))
			shallow();
		for (int i = 0; i < 3; i++)
			deep(clears);
	}
}

static void *hidden_escape[5];

/* This jump calls nothing that could be probed, like a throw that is caught in another file. */
PROBED static void vanishes(int really)
{
	sleep_ns(MS);
	if (really)
		__builtin_longjmp(hidden_escape, 1);
	sink++;
}

/* The padding keeps the caller's other calls from overwriting the return address. */
PROBED static void vanish_below(size_t padding, int really)
{
	char buffer[padding];

	__asm__ volatile("" ::"r"(buffer) : "memory");
	vanishes(really);
	sink++;
}

static void vanish_then_call_again(void)
{
	if (!__builtin_setjmp(hidden_escape))
		vanish_below(1024, 1);
	vanish_below(1024, 0);
}

static void vanish_then_call_below(size_t depth)
{
	if (!__builtin_setjmp(hidden_escape))
		vanish_below(depth, 1);
	sleep_ns(MS);
	for (int i = 0; i < 3; i++)
		vanish_below(depth + 3072, 0);
}

static void vanish_then_go_deeper(void)
{
	vanish_then_call_below(1024);
}

static void vanish_far_down_then_go_deeper(void)
{
	vanish_then_call_below(65536);
}

PROBED static void recurses(int depth) // NOLINT(misc-no-recursion)
{
	char buffer[1024];

	if (depth)
		recurses(depth - 1);
	__asm__ volatile("" ::"r"(buffer) : "memory");
}

static void recursing_fiber(void)
{
	for (int i = 0; i < 3; i++)
		recurses(40);
	switch_stack(&fibers[0], scheduler);
}

static void recurse_in_fiber(void)
{
	static void *stack[FIBER_STACK_WORDS] __attribute__((aligned(16)));

	stack[FIBER_STACK_WORDS - 2] = (void *)recursing_fiber;
	switch_stack(&scheduler, &stack[FIBER_STACK_WORDS - 2 - SAVED_REGISTERS]);
}

PROBED static void migrates(void)
{
	switch_stack(&fibers[0], scheduler);
	sink++;
}

static void migrating_fiber(void)
{
	for (;;) {
		TIMED_CALL(migrates());
		sleep_ns(20 * MS);
	}
}

static void *resume_fiber(void *unused)
{
	switch_stack(&scheduler, fibers[0]);
	return unused;
}

/* The first call begins on this thread and ends on another, and the second the other way round. */
static void migrate_fiber(void)
{
	static void *stack[FIBER_STACK_WORDS] __attribute__((aligned(16)));
	pthread_t other;

	stack[FIBER_STACK_WORDS - 2] = (void *)migrating_fiber;
	fibers[0] = &stack[FIBER_STACK_WORDS - 2 - SAVED_REGISTERS];
	resume_fiber(NULL);
	require(!pthread_create(&other, NULL, resume_fiber, NULL), "pthread_create");
	pthread_join(other, NULL);
	resume_fiber(NULL);
}

static long (*volatile const hot_function)(long) = brief;

PROBED static void usual_caller(long calls)
{
	for (long i = 0; i < calls; i++)
		sink += hot_function(0);
}

PROBED static void late_caller(void)
{
	sink -= hot_function(0);
}

/* Each round waits for a go. The last few come from a caller that was not seen before. */
static void call_through_pointer(void)
{
	for (int round = 0; round < 20; round++) {
		usual_caller(1000);
		if (round >= 15)
			late_caller();
		wait_for_go();
	}
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{"fibers", run_fibers},
		{"stranded", strand_fibers},
		{"stack", look_at_stack},
		{"fork", fork_for_each_call},
		{"tail", make_tail_calls},
		{"pointer-tail", make_tail_calls_through_pointer},
		{"longjmp", jump_then_go_deeper},
		{"vanish", vanish_then_call_again},
		{"vanish-deeper", vanish_then_go_deeper},
		{"vanish-far", vanish_far_down_then_go_deeper},
		{"fiber-recursion", recurse_in_fiber},
		{"migration", migrate_fiber},
		{"pointer", call_through_pointer},
	};

	require(argc == 2, "usage");
	if (!strcmp(argv[1], "at-once")) {
		for (int i = 0; i < 1000; i++)
			brief(0);
		return 0;
	}
	wait_for_go();
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	return 0;
}
