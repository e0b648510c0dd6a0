#include "stream/decode.h"

#include <string.h>

#include "base/memory.h"
#include "arch/registers.h"
#include "records.h"

#define MOMENT_HEADER_SIZE offsetof(struct pg_moment, returns)
#define PATH_CUT "..."
#define LABEL_HEADER_SIZE offsetof(struct pg_labelled_window, text)

static struct thread thread_of(const struct pg_task *task)
{
	struct thread thread = {.pid = task->pid, .tid = task->tid};

	memcpy(thread.comm, task->comm, sizeof(thread.comm) - 1);
	return thread;
}

/* Copies SIZE bytes to *SPACE, which moves on by whole words. */
static const void *place(uint64_t **space, const void *bytes, size_t size)
{
	uint64_t *copy = *space;

	*space += (size + sizeof(*copy) - 1) / sizeof(*copy);
	return size ? memcpy(copy, bytes, size) : NULL;
}

static bool is_throttled(const struct pg_moment *moment)
{
	return moment->kind == PG_RECORD_WAIT && moment->wait.throttled_ns;
}

/* Each name's terminator makes room for its slash. */
static size_t cgroup_path_size(const struct pg_moment *moment)
{
	return is_throttled(moment) ? moment->quota.names_size + sizeof(PATH_CUT) : 0;
}

/*
 * Copies the stacks of SAMPLE, and leaves room after them for a cgroup's path. Its registers, if
 * any, are left for the caller to convert.
 */
static struct record *new_with_stacks(enum record_kind kind, const struct perf_sample *sample,
				      const struct pg_moment *moment)
{
	const size_t returns_size = moment->uprobes.return_count * sizeof(struct pg_return);
	const size_t register_count = sample->registers ? REGISTER_COUNT : 0;
	const size_t words = register_count + sample->kernel_count + sample->user_count;
	struct record *record = record_new(kind, sample->time,
					   words * sizeof(uint64_t) + returns_size +
						   sample->memory_size + cgroup_path_size(moment));
	uint64_t *space = record->space + register_count;
	struct raw_stack *raw = &record->raw;

	record->token = moment->token;
	record->deadline = moment->deadline;
	*raw = (struct raw_stack){
		.pid = moment->task.pid,
		.time = sample->time,
		.kernel_count = sample->kernel_count,
		.in_own_interrupt = moment->in_own_interrupt,
		.user_count = sample->user_count,
		.registers = register_count ? record->space : NULL,
		.memory_size = sample->memory_size,
		.uprobes = moment->uprobes,
	};
	raw->kernel = place(&space, sample->kernel, sample->kernel_count * sizeof(uint64_t));
	raw->user = place(&space, sample->user, sample->user_count * sizeof(uint64_t));
	raw->returns = place(&space, moment->returns, returns_size);
	raw->memory = place(&space, sample->memory, sample->memory_size);
	return record;
}

static void spell_cgroup(const struct pg_quota *quota, char *path)
{
	path = stpcpy(path, quota->reaches_root ? "" : PATH_CUT);
	for (const char *end = quota->names + quota->names_size; end > quota->names;) {
		const char *previous_end = memrchr(quota->names, 0, end - 1 - quota->names);
		const char *name = previous_end ? previous_end + 1 : quota->names;

		*path++ = '/';
		path = mempcpy(path, name, end - 1 - name);
		end = name;
	}
	*path = 0;
}

static void fill_wait(struct record *record, const struct pg_moment *moment)
{
	struct wait *wait = &record->wait;

	*wait = (struct wait){
		.start = moment->wait.start,
		.blocked_ns = moment->wait.blocked_ns,
		.runnable_ns = moment->wait.runnable_ns,
		.count = moment->wait.count,
		.holder = thread_of(&moment->wait.holder),
	};
	if (!wait->holder.pid && !strncmp(wait->holder.comm, "swapper", strlen("swapper")))
		wait->holder = (struct thread){.comm = "[idle]"};
	if (!is_throttled(moment))
		return;

	char *path = (char *)record + record->size - cgroup_path_size(moment);

	spell_cgroup(&moment->quota, path);
	wait->throttled_ns = moment->wait.throttled_ns;
	wait->throttled_cgroup = moment->quota.names_size ? path : NULL;
	wait->quota_ns = moment->quota.quota_ns == UINT64_MAX ? 0 : moment->quota.quota_ns;
	wait->quota_period_ns = moment->quota.period_ns;
}

static bool is_sound(const struct pg_moment *moment)
{
	return moment->uprobes.return_count <= PG_MAX_RETURNS &&
	       (!is_throttled(moment) || moment->quota.names_size <= sizeof(moment->quota.names));
}

static bool read_moment(const struct perf_sample *sample, struct pg_moment *moment)
{
	if (sample->payload_size < MOMENT_HEADER_SIZE)
		return false;
	memcpy(moment, sample->payload, MOMENT_HEADER_SIZE);

	const size_t size = is_throttled(moment)
				    ? sizeof(*moment) - MOMENT_HEADER_SIZE
				    : moment->uprobes.return_count * sizeof(struct pg_return);

	if (size > sample->payload_size - MOMENT_HEADER_SIZE ||
	    size > sizeof(*moment) - MOMENT_HEADER_SIZE)
		return false;
	memcpy((char *)moment + MOMENT_HEADER_SIZE, sample->payload + MOMENT_HEADER_SIZE, size);
	return is_sound(moment);
}

static struct record *decode_moment(const struct perf_sample *sample, uint32_t cpu)
{
	struct pg_moment moment;

	if (!read_moment(sample, &moment))
		return NULL;

	const bool is_wait = moment.kind == PG_RECORD_WAIT;
	struct record *record =
		new_with_stacks(is_wait ? RECORD_WAIT : RECORD_SAMPLE, sample, &moment);

	if (sample->registers)
		registers_from_sample(sample->registers, record->space);
	if (is_wait)
		fill_wait(record, &moment);
	else
		record->sample = (struct sample){
			.thread = thread_of(&moment.task),
			.cpu = cpu,
			.event = moment.sample.event,
			.time = sample->time,
			.weight = moment.sample.period,
			.data_address = moment.sample.address,
		};
	return record;
}

static struct record *decode_stuck(const struct perf_sample *sample)
{
	struct pg_stuck stuck;

	if (sample->payload_size < sizeof(stuck))
		return NULL;
	memcpy(&stuck, sample->payload, sizeof(stuck));
	if (stuck.kernel_count > PG_STUCK_FRAMES || !is_sound(&stuck.moment))
		return NULL;

	uint64_t registers[REGISTER_COUNT];

	registers_from_pt_regs(stuck.registers, registers);

	const struct perf_sample stacks = {
		.time = sample->time,
		.kernel = (const uint64_t *)stuck.kernel,
		.kernel_count = stuck.kernel_count,
		/* A kernel thread has none. */
		.registers = registers[REGISTER_IP] ? registers : NULL,
	};
	struct record *record = new_with_stacks(RECORD_WAIT, &stacks, &stuck.moment);

	if (stacks.registers)
		memcpy(record->space, registers, sizeof(registers));
	record->sleeper = stacks.registers ? stuck.moment.task.tid : 0;
	fill_wait(record, &stuck.moment);
	return record;
}

static struct record *decode_wake(const struct perf_sample *sample)
{
	struct pg_wake wake;

	if (sample->payload_size < sizeof(wake))
		return NULL;
	memcpy(&wake, sample->payload, sizeof(wake));
	if (wake.kernel_count > PG_WAKER_FRAMES)
		return NULL;

	const size_t size = wake.kernel_count * sizeof(uint64_t);
	struct record *record = record_new(RECORD_WAKE, sample->time, size);

	record->token = wake.token;
	record->deadline = wake.deadline;
	record->waker = thread_of(&wake.waker);
	record->raw.kernel = memcpy(record->space, wake.kernel, size);
	record->raw.kernel_count = wake.kernel_count;
	return record;
}

/* Leaves the label in LABELLED->text, and returns it; or NULL. */
static const char *read_label(const struct perf_sample *sample, struct pg_labelled_window *labelled)
{
	if (sample->payload_size < LABEL_HEADER_SIZE)
		return NULL;
	switch (labelled->label_kind) {
	case PG_LABEL_SIGNED:
		snprintf(labelled->text, sizeof(labelled->text), "%lld",
			 (long long)labelled->number);
		return labelled->text;
	case PG_LABEL_UNSIGNED:
		snprintf(labelled->text, sizeof(labelled->text), "%llu", labelled->number);
		return labelled->text;
	case PG_LABEL_TEXT:
		if (!labelled->text_size || labelled->text_size > PG_LABEL_SIZE + 1 ||
		    labelled->text_size > sample->payload_size - LABEL_HEADER_SIZE)
			return NULL;
		labelled->text[labelled->text_size - 1] = 0;
		return labelled->text;
	default:
		return NULL;
	}
}

static struct record *decode_window(const struct perf_sample *sample)
{
	static const enum verdict verdicts[] = {
		[PG_KEEP] = VERDICT_KEEP,
		[PG_KEEP_AS_BASELINE] = VERDICT_KEEP,
		[PG_DISCARD] = VERDICT_DISCARD,
		[PG_STILL_OPEN] = VERDICT_STILL_OPEN,
	};
	struct pg_labelled_window labelled;
	const struct pg_window_record *from = &labelled.record;

	if (sample->payload_size < sizeof(*from))
		return NULL;
	memcpy(&labelled, sample->payload,
	       sample->payload_size < sizeof(labelled) ? sample->payload_size : sizeof(labelled));
	if (from->verdict >= ARRAY_SIZE(verdicts) || from->scope > PG_SCOPE_ALL ||
	    from->end > PG_END_ABANDONED)
		return NULL;

	const char *label = read_label(sample, &labelled);
	const size_t label_size = label ? strlen(label) + 1 : 0;
	struct record *record = record_new(RECORD_WINDOW, sample->time, label_size);

	record->token = from->token;
	record->ending = (struct window_verdict){.verdict = verdicts[from->verdict],
						 .successor = from->successor,
						 .successor_from = from->successor_from};
	record->ending.window = (struct window){
		.thread = thread_of(&from->task),
		.cpu = from->cpu,
		.scope = from->scope,
		.end = from->end,
		.baseline = from->verdict == PG_KEEP_AS_BASELINE,
		.lost_samples = from->lost_samples,
		.start = from->start,
		.duration_ns = from->duration_ns,
		.after_ns = from->after_ns,
		.times = from->times,
		.label = label ? memcpy(record->space, label, label_size) : NULL,
	};
	memcpy(record->ending.window.counts, from->counts, sizeof(from->counts));
	return record;
}

struct record *decode_sample(const struct perf_sample *sample, uint32_t cpu)
{
	uint32_t kind;

	if (sample->payload_size < sizeof(kind))
		return NULL;
	memcpy(&kind, sample->payload, sizeof(kind));
	switch (kind) {
	case PG_RECORD_SAMPLE:
	case PG_RECORD_WAIT:
		return decode_moment(sample, cpu);
	case PG_RECORD_STUCK:
		return decode_stuck(sample);
	case PG_RECORD_WAKE:
		return decode_wake(sample);
	case PG_RECORD_WINDOW:
		return decode_window(sample);
	default:
		return NULL;
	}
}

struct record *decode_loss(const struct perf_sample *sample, bool *is_wait)
{
	struct pg_moment moment;

	if (!read_moment(sample, &moment))
		return NULL;

	struct record *record = record_new(RECORD_LOSS, sample->time, 0);

	record->token = moment.token;
	record->deadline = moment.deadline;
	*is_wait = moment.kind == PG_RECORD_WAIT;
	return record;
}

struct record *decode_tracking(const struct tracking *tracking)
{
	const size_t size = tracking->name ? strlen(tracking->name) + 1 : 0;
	struct record *record = record_new(RECORD_TRACKING, tracking->time, size);

	record->tracking = *tracking;
	if (size)
		record->tracking.name = memcpy(record->space, tracking->name, size);
	return record;
}

struct record *decode_arrival(const struct perf_sample *sample)
{
	struct pg_arrival arrival;

	if (sample->payload_size < sizeof(arrival))
		return NULL;
	memcpy(&arrival, sample->payload, sizeof(arrival));

	struct record *record = decode_tracking(&(struct tracking){
		.kind = arrival.parent ? TRACKING_FORK : TRACKING_MOVED_IN,
		.time = sample->time,
		.pid = arrival.pid,
		.tid = arrival.pid,
		.parent_pid = arrival.parent,
	});

	record->token = arrival.rule;
	return record;
}
