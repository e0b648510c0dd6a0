/* Made-up histories of threads, for the tests and the benchmark of the walk. Times are in us. */
#pragma once

#include "cause/explain.h"
#include "os/clock.h"
#include "synthetic.h"

#define SCENE_PID 1
#define SCENE_START (100 * NS_PER_S)

struct scene {
	struct history history;
	struct synthetic stacks;
	struct map resumed; /* by thread: when its last wait ended */
	size_t named;
};

/* One wait. Without a waker, an interrupt ended it. */
struct scene_wait {
	uint32_t tid;
	uint64_t from;
	uint64_t woken;
	uint64_t runnable;
	enum pg_resource_kind on;
	uint32_t waker;
	uint64_t futex;
	const char *name;
	const char *stack;
	bool timed_out;
	bool unfinished;
	bool outsider; /* the waker, or the holder */
	uint32_t holder;
	uint64_t throttled;
	uint32_t site;
	uint64_t ran_from; /* if not where its last wait ended */
	struct unsent_waits unsent;
};

static inline uint64_t scene_time(uint64_t us)
{
	return SCENE_START + us * NS_PER_US;
}

static inline struct thread scene_thread(uint32_t tid)
{
	return tid ? (struct thread){SCENE_PID, tid, "scene"} : (struct thread){0};
}

static inline struct stack *scene_stack(struct scene *scene, const char *text)
{
	struct stack *stack = synthetic_stack(&scene->stacks, text);

	stack->references += 1 + !stack->references;
	return stack;
}

/* A raw stack's memory is its text. */
static inline void scene_name(struct history *history, struct record *record)
{
	struct scene *scene = container_of(history, struct scene, history);

	scene->named++;
	if (record->raw.memory)
		*(record->kind == RECORD_THREAD_SAMPLE ? &record->sample.stack
						       : &record->wait.stack) =
			scene_stack(scene, (const char *)record->raw.memory);
}

static inline enum reason scene_runtime_reason(struct history *history,
					       const struct thread_wait *wait)
{
	return wait->wait.stack == synthetic_stack(
					   &container_of(history, struct scene, history)->stacks,
					   "take_gil")
		       ? REASON_GIL
		       : REASON_OTHER;
}

static inline const char *scene_cgroup(struct history *history, uint32_t tid)
{
	(void)history;
	(void)tid;
	return "/outside";
}

static inline void scene_period(struct scene *scene, enum record_kind kind, uint64_t from,
				uint64_t until)
{
	struct record *record = record_new(kind, scene_time(from), 0);

	record->period =
		(struct period){scene_time(from), until == PG_NEVER ? until : scene_time(until)};
	history_add(&scene->history, record);
}

static inline void scene_begin(struct scene *scene, uint64_t followed_from, size_t byte_limit)
{
	static const struct history_ops ops = {scene_name, scene_runtime_reason, scene_cgroup};

	*scene = (struct scene){.history = {.ops = &ops, .byte_limit = byte_limit, .clocks = 1}};
	scene_period(scene, RECORD_FOLLOWING, followed_from, PG_NEVER);
}

static inline void scene_free(struct scene *scene)
{
	history_free(&scene->history);
	synthetic_free(&scene->stacks);
	map_free(&scene->resumed);
}

static inline struct record *scene_record(enum record_kind kind, uint64_t time, const char *stack)
{
	struct record *record = record_new(kind, scene_time(time), stack ? 1024 : 0);

	record->raw.memory = (const uint8_t *)stack;
	record->raw.user_count = stack != NULL;
	return record;
}

/* A sample each 100 us, or with FROM at UNTIL, the one taken as the thread wakes another. */
static inline void scene_run(struct scene *scene, uint32_t tid, uint64_t from, uint64_t until,
			     const char *stack)
{
	for (uint64_t time = from + (from < until ? 50 : 0); time <= until; time += 100) {
		struct record *record = scene_record(RECORD_THREAD_SAMPLE, time, stack);

		record->sample = (struct sample){.thread = scene_thread(tid),
						 .time = record->time,
						 .weight = from < until ? 100 * NS_PER_US : 0};
		history_add(&scene->history, record);
	}
}

static inline uint64_t scene_resumed(const struct scene *scene, uint32_t tid)
{
	uint64_t time;

	return numbers_get(&scene->resumed, tid, &time) ? time : SCENE_START;
}

/* Returns it as its window would be told of it, but for the stack. */
static inline struct wait scene_add_wait(struct scene *scene, struct scene_wait spec)
{
	struct record *record =
		scene_record(RECORD_THREAD_WAIT, spec.woken + spec.runnable, spec.stack);
	const struct wait wait = {
		.start = scene_time(spec.from),
		.blocked_ns = (spec.woken - spec.from) * NS_PER_US,
		.runnable_ns = spec.runnable * NS_PER_US,
		.count = 1,
		.waker = scene_thread(spec.waker),
		.holder = scene_thread(spec.holder),
		.throttled_ns = spec.throttled * NS_PER_US,
		.throttled_cgroup = spec.throttled ? "/shop" : NULL,
		.resource = {.kind = spec.on,
			     .timed_out = spec.timed_out,
			     .futex = spec.futex,
			     .name = spec.name},
	};

	record->thread_wait = (struct thread_wait){
		.wait = wait,
		.thread = scene_thread(spec.tid),
		.ran_from =
			spec.ran_from ? scene_time(spec.ran_from) : scene_resumed(scene, spec.tid),
		.unsent = spec.unsent,
		.site = spec.site,
		.waker_ran_from = spec.unfinished ? 0 : scene_resumed(scene, spec.waker),
		.by_interrupt = !spec.waker,
		.waker_in_target = spec.waker && !spec.outsider,
		.holder_in_target = !spec.outsider,
		.unfinished = spec.unfinished,
	};
	numbers_put(&scene->resumed, spec.tid, record->time);
	history_add(&scene->history, record);
	return wait;
}

#define scene_wait(scene, ...) scene_add_wait(scene, (struct scene_wait){.tid = __VA_ARGS__})

static inline void scene_mark(struct scene *scene, uint64_t time, uint64_t token, struct mark mark)
{
	struct record *record = scene_record(RECORD_MARK, time, NULL);

	record->token = token;
	record->mark = mark;
	history_add(&scene->history, record);
}

/* Explains a window of thread TID that is WAIT and nothing else. */
static inline struct explanation scene_explain_wait(struct scene *scene, uint32_t tid,
						    struct wait wait)
{
	const struct record record = {.kind = RECORD_WAIT, .wait = wait};
	const struct window window = {
		.thread = scene_thread(tid),
		.start = wait.start,
		.duration_ns = wait.blocked_ns + wait.runnable_ns,
		.times = {.blocked = wait.blocked_ns, .runnable = wait.runnable_ns}};

	return explain_thread_window(&scene->history, &window, &record);
}
