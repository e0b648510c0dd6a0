#include "stream/pipeline.h"

#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "base/memory.h"
#include "os/clock.h"
#include "stream/goroutines.h"
#include "arch/machine.h"
#include "cause/explain.h"
#include "os/cgroup.h"
#include "os/mutex.h"
#include "os/process.h"

/* For a hung thread with --stacks fp, whose chain the kernel cannot walk. */
#define HUNG_STACK_BYTES 16384

static struct pipeline *pipeline_of(struct assembler *assembler)
{
	return container_of(assembler, struct pipeline, assembler);
}

static void name_waker(const struct pipeline *pipeline, const struct record *wake,
		       struct wait *wait)
{
	const char *interrupt = NULL;

	wait->waker = wake->waker;
	wait->waker_stack = symbolizer_waker(pipeline->symbolizer, wake->raw.kernel,
					     wake->raw.kernel_count, &interrupt);
	if (!interrupt)
		return;
	wait->waker = (struct thread){0};
	snprintf(wait->waker.comm, sizeof(wait->waker.comm), "%s", interrupt);
}

static void name_record(const struct pipeline *pipeline, struct record *record)
{
	const struct raw_stack *raw = &record->raw;

	if (record_is_sample(record)) {
		struct sample *sample = &record->sample;

		sample->stack = symbolizer_stack(pipeline->symbolizer, raw);
		if (pipeline->data && sample->data_address)
			sample->data_mapping = symbolizer_data_mapping(
				pipeline->symbolizer, raw->pid, raw->time, sample->data_address);
		return;
	}
	if (raw->kernel_count || raw->registers || raw->runtime_size)
		record->wait.stack = symbolizer_stack(pipeline->symbolizer, raw);
	if (record->wake)
		name_waker(pipeline, record->wake, &record->wait);
}

static void name(struct assembler *assembler, struct record *record)
{
	name_record(pipeline_of(assembler), record);
}

static void name_past(struct history *history, struct record *record)
{
	name_record(container_of(history, struct pipeline, history), record);
}

static void name_before(struct before_buffer *buffer, struct record *record)
{
	name_record(container_of(buffer, struct pipeline, before), record);
}

static void store_before(struct before_buffer *buffer, const struct sample *sample)
{
	capture_add_before_sample(container_of(buffer, struct pipeline, before)->writer, sample);
}

static void add_before(struct assembler *assembler, int64_t id, const struct window *window)
{
	struct pipeline *pipeline = pipeline_of(assembler);

	if (!pipeline->before.before_ns || window->baseline)
		return;

	const struct before_extent extent = before_keep(&pipeline->before, window->start);

	assembler->lost.value[COUNTER_BEFORE_LOST] += extent.lost;
	capture_add_before(pipeline->writer, id, extent.sampled_ns, extent.lost);
}

static enum reason runtime_reason(struct history *history, const struct thread_wait *wait)
{
	return symbolizer_wait_reason(container_of(history, struct pipeline, history)->symbolizer,
				      wait->thread.pid, wait->wait.start, wait->wait.resource.futex,
				      wait->wait.stack);
}

static const char *cgroup_of(struct history *history, uint32_t tid)
{
	struct map *cgroups = &container_of(history, struct pipeline, history)->cgroups;
	char *path = map_get(cgroups, tid);

	if (!path)
		map_put(cgroups, tid, path = cgroup_of_thread((pid_t)tid) ?: xstrdup(""));
	return *path ? path : NULL;
}

static void forget_cgroups(struct pipeline *pipeline)
{
	map_for_each(entry, &pipeline->cgroups)
		free(entry->value);
	map_free(&pipeline->cgroups);
}

static int64_t add_window(struct assembler *assembler, const struct window *window)
{
	struct pipeline *pipeline = pipeline_of(assembler);

	pipeline->sampled_ns = pipeline->reclaiming_ns = 0;
	return capture_add_window(pipeline->writer, window);
}

static void update_window(struct assembler *assembler, int64_t id, const struct window *window)
{
	capture_update_window(pipeline_of(assembler)->writer, id, window);
}

static void add_sample(struct pipeline *pipeline, int64_t id, const struct sample *sample)
{
	if (pipeline->history.clocks >> sample->event & 1) {
		pipeline->sampled_ns += sample->weight;
		pipeline->reclaiming_ns +=
			sample->resource.kind == PG_ON_MEMORY ? sample->weight : 0;
	}
	capture_add_sample(pipeline->writer, id, sample);
}

/* The latest window's samples say how much of its running was reclaim. */
static void count_time(struct pipeline *pipeline, enum reason reason, uint64_t ns)
{
	const uint64_t reclaiming =
		reason == REASON_CPU && pipeline->reclaiming_ns
			? (uint64_t)((unsigned __int128)ns * pipeline->reclaiming_ns /
				     pipeline->sampled_ns)
			: 0;

	pipeline->explained.cause_ns[REASON_MEMORY] += reclaiming;
	pipeline->explained.cause_ns[reason] += ns - reclaiming;
}

static void add_record(struct assembler *assembler, int64_t id, const struct record *record)
{
	if (record->kind == RECORD_SAMPLE)
		add_sample(pipeline_of(assembler), id, &record->sample);
	else
		capture_add_wait(pipeline_of(assembler)->writer, id, &record->wait);
}

static bool has_path(const struct window *window)
{
	return window->scope == PG_SCOPE_THREAD && !window->baseline &&
	       window->end != PG_END_ABANDONED;
}

static void add_path(struct pipeline *pipeline, int64_t id, const struct critical_path *path)
{
	vec_for_each(part, &path->parts) {
		count_time(pipeline, part->links[0].reason, part->duration_ns);
		capture_add_part(pipeline->writer, id, part);
	}
}

static void end_window(struct assembler *assembler, int64_t id, const struct window *window,
		       const struct record *waits)
{
	struct pipeline *pipeline = pipeline_of(assembler);

	if (!has_path(window))
		return;
	/* The window's own row says it all, and there may be very many such. */
	if (!window->times.blocked && !window->times.runnable) {
		count_time(pipeline, REASON_CPU, window->times.running);
		count_time(pipeline, REASON_UNSAMPLED, window->times.unsampled);
		return;
	}

	struct explanation explanation = explain_thread_window(&pipeline->history, window, waits);

	add_path(pipeline, id, &explanation.path);
	explanation_free(&explanation);
}

static void add_request_wait(struct pipeline *pipeline, int64_t id, const struct request_wait *from)
{
	struct wait wait = from->wait;
	struct stack *marker = NULL;

	if (from->reason != REASON_OTHER) {
		auto_free char *frame = xasprintf("[%s]", reason_name(from->reason));

		wait.stack = marker = symbolizer_marker(pipeline->symbolizer, frame);
	}
	capture_add_wait(pipeline->writer, id, &wait);
	stack_release(marker);
}

/* In a process that sleeps, no stack brings a sighting, and none is needed until a window hangs. */
static void sight_hung_goroutine(struct pipeline *pipeline, const struct window *window)
{
	const bool hangs = window->end == PG_END_TIMEOUT ||
			   (window->end == PG_END_STOP && window->duration_ns > NS_PER_S);
	auto_free struct pg_saved_goroutine *saved =
		window->goroutine && hangs
			? symbolizer_parked_goroutine(pipeline->symbolizer, window->thread.pid,
						      window->start, window->goroutine)
			: NULL;

	if (!saved)
		return;
	saved->previous_look = window->start;
	goroutines_add_last_sighting(&pipeline->history, window, saved);
}

/* Its times, samples and waits are those of the threads that worked for it. */
static void add_request(struct pipeline *pipeline, struct window *window, uint64_t token)
{
	sight_hung_goroutine(pipeline, window);

	struct explanation explanation = explain_request(&pipeline->history, window, token);

	window->times = explanation.times;
	window->after_ns = MIN(window->after_ns, window->duration_ns);
	window->lost_samples |= explanation.lost_samples;

	const int64_t id = add_window(&pipeline->assembler, window);

	add_before(&pipeline->assembler, id, window);
	vec_for_each(sample, &explanation.samples)
		add_sample(pipeline, id, *sample);
	vec_for_each(wait, &explanation.waits)
		add_request_wait(pipeline, id, wait);
	if (has_path(window))
		add_path(pipeline, id, &explanation.path);
	explanation_free(&explanation);
}

void pipeline_init(struct pipeline *pipeline, const struct capture_settings *settings,
		   size_t byte_limit)
{
	static const struct assembler_ops ops = {name,	     add_window, update_window,
						 add_record, end_window, add_before};
	static const struct before_ops before_ops = {name_before, store_before};
	static const struct history_ops history_ops = {name_past, runtime_reason, cgroup_of};

	*pipeline = (struct pipeline){
		.assembler = {.ops = &ops,
			      .byte_limit = byte_limit,
			      .keeps_all = !settings->slower_than_ns && !settings->auto_threshold},
		.history = {.ops = &history_ops, .byte_limit = byte_limit / 2},
		.before = {.ops = &before_ops, .before_ns = settings->before_ns},
		/* Only the target's records come here, though perhaps not all of them. */
		.symbolizer = symbolizer_new(settings->data),
		.stack_bytes = settings->stack_bytes ?: HUNG_STACK_BYTES,
		.data = settings->data,
	};
	for (size_t i = 0; i < settings->event_count; i++)
		pipeline->history.clocks |= (uint32_t)settings->events[i].is_time << i;
}

void pipeline_free(struct pipeline *pipeline)
{
	assembler_free(&pipeline->assembler);
	history_free(&pipeline->history);
	before_free(&pipeline->before);
	cgroup_names_free(&pipeline->cgroup_names);
	forget_cgroups(pipeline);
	symbolizer_free(pipeline->symbolizer);
}

/* Whether a thread that was blocked has left that place, so that its stack is now another call's.
 */
static bool has_moved_on(const struct record *record)
{
	const struct raw_stack *raw = &record->raw;

	return !record->wait.runnable_ns &&
	       !thread_has_slept_since((pid_t)raw->sleep.tid, raw->sleep.switches) &&
	       thread_sleeping_sp((pid_t)raw->sleep.tid) != raw->registers[REGISTER_SP];
}

/* The kernel copies only the running thread's stack. A sleeping one's keeps until we read it. */
static void name_sleeper(struct pipeline *pipeline, struct record *record)
{
	auto_free uint8_t *memory = xmalloc(pipeline->stack_bytes);
	const struct iovec here = {memory, pipeline->stack_bytes};
	const struct iovec there = {(void *)record->raw.registers[REGISTER_SP],
				    pipeline->stack_bytes};
	const ssize_t size = process_vm_readv((pid_t)record->raw.sleep.tid, &here, 1, &there, 1, 0);

	record->raw.memory = memory;
	record->raw.memory_size = size > 0 && !has_moved_on(record) ? size : 0;
	record->wait.stack = symbolizer_stack(pipeline->symbolizer, &record->raw);
	record->raw = (struct raw_stack){0};
}

/* Nobody has ended the wait, so only the lock itself can tell whom it is for. */
static void find_holder(struct thread_wait *wait)
{
	const pid_t holder =
		wait->wait.resource.kind == PG_ON_FUTEX && !wait->wait.runnable_ns
			? mutex_holder((pid_t)wait->thread.tid, wait->wait.resource.futex)
			: 0;

	if (!holder)
		return;
	wait->wait.waker = (struct thread){.pid = wait->thread.pid, .tid = holder};
	snprintf(wait->wait.waker.comm, sizeof(wait->wait.waker.comm), "%.15s",
		 process_status_of(holder).name);
	wait->waker_in_target = true;
	wait->by_interrupt = false;
	wait->waker_ran_from = 0;
}

static bool is_kept_request(const struct record *record)
{
	return record->kind == RECORD_WINDOW && record->ending.verdict == VERDICT_KEEP &&
	       record->ending.window.request && record->ending.window.scope == PG_SCOPE_THREAD;
}

void pipeline_add(struct pipeline *pipeline, struct record *record)
{
	if (record->kind == RECORD_TRACKING) {
		symbolizer_track(pipeline->symbolizer, &record->tracking);
		record_free(record);
		return;
	}
	if (record->kind == RECORD_CGROUP) {
		cgroup_names_add(&pipeline->cgroup_names, record->token, record->cgroup,
				 record->time);
		record_free(record);
		return;
	}
	if (record->kind == RECORD_WINDOW)
		record->ending.window.cgroup =
			cgroup_names_find(&pipeline->cgroup_names, record->ending.window.cgroup_id);
	record->urgent = symbolizer_is_urgent(pipeline->symbolizer, &record->raw);
	symbolizer_note(pipeline->symbolizer, &record->raw);
	if (record_is_of_before(record)) {
		before_add(&pipeline->before, record);
		return;
	}
	if (record->raw.sleep.tid)
		name_sleeper(pipeline, record);
	if (record->kind == RECORD_THREAD_WAIT && record->thread_wait.unfinished)
		find_holder(&record->thread_wait);
	if (is_kept_request(record)) {
		add_request(pipeline, &record->ending.window, record->token);
		record->ending.verdict = VERDICT_DISCARD;
	}
	if (record->followed) {
		record = assembler_shrink(&pipeline->assembler, record);
		history_add_named(&pipeline->history, &record->sample);
	}
	if (!record_is_of_following(record)) {
		assembler_add(&pipeline->assembler, record);
		return;
	}
	goroutines_add_sightings(&pipeline->history, record);
	history_add(&pipeline->history, record);
}

void pipeline_tidy(struct pipeline *pipeline, uint64_t now)
{
	const uint64_t in_windows = assembler_tidy(&pipeline->assembler, now);
	const uint64_t in_history =
		history_tidy(&pipeline->history, pipeline->assembler.waiting_since, now);
	const uint64_t in_before = before_oldest_raw(&pipeline->before);

	forget_cgroups(pipeline);
	cgroup_names_tidy(&pipeline->cgroup_names, now);
	symbolizer_forget_before(pipeline->symbolizer, MIN(MIN(in_windows, in_history), in_before));
}
