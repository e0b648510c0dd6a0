#include "stream/decode.h"

#include <string.h>

#include "base/memory.h"
#include "arch/registers.h"
#include "model/label_text.h"
#include "records.h"
#include "stream/resource_name.h"

#define MOMENT_HEADER_SIZE offsetof(struct pg_moment, returns)
#define DESCRIPTION_HEADER_SIZE offsetof(struct pg_description, resource.path)
#define WAKE_HEADER_SIZE offsetof(struct pg_wake, cgroup.names)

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

static size_t sent_size(const struct pg_moment *moment)
{
	return is_throttled(moment) ? sizeof(*moment)
				    : MOMENT_HEADER_SIZE + moment->uprobes.return_count *
								   sizeof(struct pg_return);
}

/* The text that a sample or a wait points to. */
struct names {
	struct resource_name resource;
	struct resource_name throttler;
};

static size_t name_size(const struct resource_name *name)
{
	return name->text[0] ? strlen(name->text) + 1 : 0;
}

static size_t names_size(const struct names *names)
{
	return name_size(&names->resource) + name_size(&names->throttler);
}

/* Copies NAME to the bytes of RECORD that end AFTER before its end. An empty one is NULL. */
static const char *place_name(struct record *record, const struct resource_name *name, size_t after)
{
	const size_t size = name_size(name);

	return size ? memcpy((char *)record + record->size - after - size, name->text, size) : NULL;
}

/*
 * Copies the stacks of SAMPLE, and leaves TEXT_SIZE bytes after them. Its registers, if any, are
 * left for the caller to convert.
 */
static struct record *new_with_stacks(enum record_kind kind, const struct perf_sample *sample,
				      const struct pg_moment *moment, size_t text_size)
{
	const size_t runtime_size = moment->runtime_size;
	const size_t returns_size = moment->uprobes.return_count * sizeof(struct pg_return);
	const size_t register_count = sample->registers ? REGISTER_COUNT : 0;
	const size_t words = register_count + sample->kernel_count + sample->user_count;
	struct record *record = record_new(kind, sample->time,
					   words * sizeof(uint64_t) + returns_size + runtime_size +
						   sample->memory_size + text_size);
	uint64_t *space = record->space + register_count;
	struct raw_stack *raw = &record->raw;

	record->token = moment->token;
	record->deadline = moment->deadline;
	record->goroutine = moment->goroutine;
	*raw = (struct raw_stack){
		.pid = moment->task.pid,
		.time = sample->time,
		.kernel_count = sample->kernel_count,
		.in_own_interrupt = moment->in_own_interrupt,
		.user_count = sample->user_count,
		.registers = register_count ? record->space : NULL,
		.memory_size = sample->memory_size,
		.uprobes = moment->uprobes,
		.thread_pointer = moment->thread_pointer,
		.runtime_size = runtime_size,
	};
	raw->kernel = place(&space, sample->kernel, sample->kernel_count * sizeof(uint64_t));
	raw->user = place(&space, sample->user, sample->user_count * sizeof(uint64_t));
	raw->returns = place(&space, moment->returns, returns_size);
	if (runtime_size)
		raw->runtime_copy =
			place(&space, sample->payload + sent_size(moment), runtime_size);
	raw->memory = place(&space, sample->memory, sample->memory_size);
	return record;
}

static struct resource resource_of(struct record *record, const struct pg_resource *from,
				   const struct names *names)
{
	return (struct resource){
		.kind = from->kind <= PG_ON_KERNEL ? from->kind : PG_ON_UNKNOWN,
		.timed_out = from->timed_out,
		.signalled = from->signalled,
		.futex = from->futex,
		.name = place_name(record, &names->resource, 0),
	};
}

/* QUOTA is NULL unless it was sent. */
static void fill_wait(struct record *record, const struct pg_wait *from,
		      const struct pg_resource *resource, const struct pg_quota *quota,
		      const struct names *names)
{
	struct wait *wait = &record->wait;

	*wait = (struct wait){
		.start = from->start,
		.blocked_ns = from->blocked_ns,
		.runnable_ns = from->runnable_ns,
		.count = from->count,
		.resource = resource_of(record, resource, names),
		.holder = thread_of(&from->holder),
		.throttled_ns = from->throttled_ns,
	};
	if (!wait->holder.pid && !strncmp(wait->holder.comm, "swapper", strlen("swapper")))
		wait->holder = (struct thread){.comm = "[idle]"};
	if (!quota || !from->throttled_ns)
		return;
	wait->throttled_cgroup = place_name(record, &names->throttler, name_size(&names->resource));
	wait->quota_ns = quota->quota_ns == UINT64_MAX ? 0 : quota->quota_ns;
	wait->quota_period_ns = quota->period_ns;
}

static struct unsent_waits unsent_of(const struct pg_unsent *from)
{
	return (struct unsent_waits){from->count, from->alike, from->blocked_ns, from->runnable_ns};
}

static void fill_thread_wait(struct record *record, const struct pg_description *from,
			     const struct pg_quota *quota, const struct names *names)
{
	record->thread_wait = (struct thread_wait){
		.thread = thread_of(&from->task),
		.ran_from = from->unsent.from,
		.unsent = unsent_of(&from->unsent),
		.site = from->site,
		.waker_ran_from = from->waker_ran_from,
		.by_interrupt = from->by_interrupt,
		.waker_in_target = from->waker_in_target,
		.holder_in_target = from->holder_in_target,
		.unfinished = from->unfinished,
		.partial = from->partial,
	};
	fill_wait(record, &from->wait, &from->resource, quota, names);
	record->wait.waker = thread_of(&from->waker);
}

static bool is_sound(const struct pg_moment *moment)
{
	return moment->uprobes.return_count <= PG_MAX_RETURNS;
}

static bool read_moment(const struct perf_sample *sample, struct pg_moment *moment)
{
	if (sample->payload_size < MOMENT_HEADER_SIZE)
		return false;
	memcpy(moment, sample->payload, MOMENT_HEADER_SIZE);

	const size_t size = sent_size(moment);

	if (size > sample->payload_size || size > sizeof(*moment) ||
	    moment->runtime_size > sample->payload_size - size ||
	    moment->runtime_size % sizeof(uint64_t))
		return false;
	memcpy(moment, sample->payload, size);
	return is_sound(moment);
}

/* A moment with all that came with it. */
struct moment_parts {
	const struct perf_sample *stacks;
	const uint64_t *registers; /* converted, if STACKS has any */
	const struct pg_moment *moment;
	const struct pg_description *description;
	uint32_t cpu;
	uint32_t sleeper;
	uint64_t switches; /* the sleeper's */
	struct names names;
};

static struct record *new_of_moment(enum record_kind kind, const struct moment_parts *parts)
{
	const struct pg_moment *moment = parts->moment;
	const struct pg_description *description = parts->description;
	const struct pg_quota *quota = is_throttled(moment) ? &moment->quota : NULL;
	struct record *record =
		new_with_stacks(kind, parts->stacks, moment, names_size(&parts->names));

	if (parts->stacks->registers)
		memcpy(record->space, parts->registers, REGISTER_COUNT * sizeof(uint64_t));
	record->raw.sleep.tid = parts->sleeper;
	record->raw.sleep.switches = parts->switches;
	if (record_is_of_following(record))
		record->token = record->deadline = 0;
	if (kind == RECORD_WAIT)
		fill_wait(record, &moment->wait, &description->resource, quota, &parts->names);
	else if (kind == RECORD_THREAD_WAIT)
		fill_thread_wait(record, description, quota, &parts->names);
	else
		record->sample = (struct sample){
			.thread = thread_of(&moment->task),
			.cpu = parts->cpu,
			.event = moment->sample.event,
			.time = record->time,
			.weight = moment->sample.period,
			.data_address = moment->sample.address,
			.resource = resource_of(record, &description->resource, &parts->names),
		};
	return record;
}

static bool is_followed(const struct pg_moment *moment, const struct pg_description *description)
{
	return moment->kind == PG_RECORD_WAIT ? description->followed : moment->followed;
}

/* The record for following, and then the window's. Either may be missing, or one serve both. */
static struct record *new_all_of_moment(struct moment_parts *parts)
{
	const struct pg_moment *moment = parts->moment;
	const bool is_wait = moment->kind == PG_RECORD_WAIT;

	name_resource(&parts->description->resource, &parts->names.resource);
	parts->names.throttler.text[0] = 0;
	if (is_throttled(moment))
		name_path(&moment->quota.cgroup, &parts->names.throttler);

	if (moment->kind == PG_RECORD_BEFORE)
		return new_of_moment(RECORD_BEFORE_SAMPLE, parts);

	struct record *own =
		moment->token ? new_of_moment(is_wait ? RECORD_WAIT : RECORD_SAMPLE, parts) : NULL;

	if (!is_followed(moment, parts->description))
		return own;
	/* A goroutine's sample also brings news of others. */
	if (own && !is_wait && !moment->goroutine) {
		own->followed = true;
		return own;
	}

	struct record *followed =
		new_of_moment(is_wait ? RECORD_THREAD_WAIT : RECORD_THREAD_SAMPLE, parts);

	followed->next = own;
	return followed;
}

/*
 * Reads the moment of SAMPLE, and the description before it; a blank one if there is none. Leaves
 * the payload at the moment.
 */
static bool read_described(struct perf_sample *sample, struct pg_description *description,
			   struct pg_moment *moment)
{
	if (sample->payload_size < sizeof(description->kind))
		return false;
	memset(description, 0, DESCRIPTION_HEADER_SIZE);
	memcpy(description, sample->payload, sizeof(description->kind));
	if (description->kind == PG_RECORD_DESCRIBED) {
		if (sample->payload_size < sizeof(*description))
			return false;
		memcpy(description, sample->payload, sizeof(*description));
		sample->payload += sizeof(*description);
		sample->payload_size -= sizeof(*description);
	}
	return read_moment(sample, moment);
}

static struct record *decode_moment(const struct perf_sample *sample, uint32_t cpu)
{
	struct perf_sample rest = *sample;
	struct pg_description description;
	struct pg_moment moment;
	uint64_t registers[REGISTER_COUNT];
	struct moment_parts parts;

	if (!read_described(&rest, &description, &moment))
		return NULL;
	if (sample->registers)
		registers_from_sample(sample->registers, registers);
	/* One by one, since the names are large. */
	parts.stacks = &rest;
	parts.registers = registers;
	parts.moment = &moment;
	parts.description = &description;
	parts.cpu = cpu;
	parts.sleeper = 0;
	parts.switches = 0;
	return new_all_of_moment(&parts);
}

static struct record *decode_stuck(const struct perf_sample *sample)
{
	struct pg_stuck stuck;

	if (sample->payload_size < sizeof(stuck))
		return NULL;
	memcpy(&stuck, sample->payload, sizeof(stuck));
	if (stuck.kernel_count > PG_STUCK_FRAMES || !is_sound(&stuck.moment) ||
	    stuck.moment.kind != PG_RECORD_WAIT || stuck.moment.runtime_size)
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

	return new_all_of_moment(&(struct moment_parts){
		.stacks = &stacks,
		.registers = registers,
		.moment = &stuck.moment,
		.description = &stuck.description,
		.sleeper = stacks.registers ? stuck.moment.task.tid : 0,
		.switches = stuck.switches,
	});
}

/* Fills TO with the payload, which holds at least its first LEAST bytes, and zeros after that. */
static bool read_payload(const struct perf_sample *sample, void *to, size_t least, size_t size)
{
	const size_t sent = sample->payload_size < size ? sample->payload_size : size;

	memcpy(to, sample->payload, sent);
	memset((char *)to + sent, 0, size - sent);
	return sent >= least;
}

static struct record *decode_thread_wait(const struct perf_sample *sample)
{
	struct pg_description description;
	struct names names;

	if (!read_payload(sample, &description, DESCRIPTION_HEADER_SIZE, sizeof(description)))
		return NULL;
	name_resource(&description.resource, &names.resource);
	names.throttler.text[0] = 0;

	struct record *record = record_new(RECORD_THREAD_WAIT, sample->time, names_size(&names));

	fill_thread_wait(record, &description, NULL, &names);
	return record;
}

static struct record *decode_unsent(const struct perf_sample *sample)
{
	struct pg_unsent_record from;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)))
		return NULL;

	struct record *record = record_new(RECORD_THREAD_WAIT, sample->time, 0);

	record->thread_wait = (struct thread_wait){
		.wait.start = from.until,
		.thread = thread_of(&from.task),
		.ran_from = from.unsent.from,
		.unsent = unsent_of(&from.unsent),
	};
	return record;
}

static struct record *decode_mark(const struct perf_sample *sample)
{
	struct resource_name name;
	struct pg_mark from;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)) ||
	    from.mark > PG_MARK_PEER_READ || from.address.kind > PG_ON_KERNEL)
		return NULL;
	name_address(&from.address, &name);

	struct record *record = record_new(RECORD_MARK, from.time, name_size(&name));

	record->token = from.token;
	record->goroutine = from.goroutine;
	record->mark = (struct mark){
		.kind = from.mark,
		.thread = thread_of(&from.task),
		.socket = {.kind = from.address.kind, .name = place_name(record, &name, 0)},
		.arrived = from.arrived,
		.asked_at = from.asked_at,
		.asked_by = from.asked_by,
	};
	return record;
}

/* It is a mark of the readied goroutine's, as if the readier's thread had asked for it. */
static struct record *decode_readying(const struct perf_sample *sample)
{
	struct pg_readying from;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)) ||
	    !pg_is_goroutine(from.readier) || !pg_is_goroutine(from.readied))
		return NULL;

	struct record *record = record_new(RECORD_MARK, from.time, 0);

	record->goroutine = from.readier;
	record->mark = (struct mark){.kind = PG_MARK_READIED, .thread = thread_of(&from.task)};
	record->mark.asked_by = record->mark.thread.tid;
	record->mark.thread.tid = from.readied;
	record->token = from.readied;
	return record;
}

static struct record *decode_following(const struct perf_sample *sample)
{
	struct pg_following_record from;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)))
		return NULL;

	struct record *record = record_new(RECORD_FOLLOWING, sample->time, 0);

	record->period = (struct period){from.from, from.until};
	return record;
}

static struct record *decode_cgroup(const struct perf_sample *sample)
{
	struct pg_cgroup_record from;
	struct resource_name name;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)))
		return NULL;
	name_path(&from.path, &name);
	if (!name.text[0])
		return NULL;

	struct record *record = record_new(RECORD_CGROUP, sample->time, name_size(&name));

	record->token = from.id;
	record->cgroup = place_name(record, &name, 0);
	return record;
}

static struct record *new_of_wake(enum record_kind kind, uint64_t time, const struct pg_wake *wake)
{
	const size_t size = wake->kernel_count * sizeof(uint64_t);
	struct resource_name cgroup;

	name_path(&wake->cgroup, &cgroup);

	struct record *record = record_new(kind, time, size + name_size(&cgroup));

	if (kind == RECORD_WAKE) {
		record->token = wake->token;
		record->deadline = wake->deadline;
	}
	record->wakeup = (struct wakeup){thread_of(&wake->waker), wake->followed_tid,
					 place_name(record, &cgroup, 0)};
	record->raw.kernel = memcpy(record->space, wake->kernel, size);
	record->raw.kernel_count = wake->kernel_count;
	return record;
}

static struct record *decode_wake(const struct perf_sample *sample)
{
	struct pg_wake wake;

	if (!read_payload(sample, &wake, WAKE_HEADER_SIZE, sizeof(wake)) ||
	    wake.kernel_count > PG_WAKER_FRAMES)
		return NULL;

	struct record *own = wake.token ? new_of_wake(RECORD_WAKE, sample->time, &wake) : NULL;

	if (!wake.followed_tid)
		return own;

	struct record *followed = new_of_wake(RECORD_THREAD_WAKE, sample->time, &wake);

	followed->next = own;
	return followed;
}

/* REQUEST is copied, if there is one. */
static struct record *decode_window(const struct perf_sample *sample,
				    const struct request_facts *request)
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

	const char *label = label_text(&labelled, sample->payload_size);
	const size_t label_size = label ? strlen(label) + 1 : 0;
	const size_t request_size = request ? sizeof(*request) : 0;
	struct record *record = record_new(RECORD_WINDOW, sample->time, request_size + label_size);
	uint64_t *space = record->space;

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
		.goroutine = from->goroutine,
		.cgroup_id = from->cgroup_id,
		.times = from->times,
	};
	record->ending.window.request = place(&space, request, request_size);
	record->ending.window.label = place(&space, label, label_size);
	memcpy(record->ending.window.counts, from->counts, sizeof(from->counts));
	return record;
}

/* For the walk back it is a request, which its opener read as it arrived. */
static struct record *decode_keyed(const struct perf_sample *sample)
{
	const size_t header_size = offsetof(struct pg_keyed_record, window);
	struct pg_keyed_record from;
	struct perf_sample rest = *sample;

	if (!read_payload(sample, &from, sizeof(from), sizeof(from)))
		return NULL;

	const struct pg_window_record *window = &from.window.record;
	const struct request_facts request = {
		.read_at = window->start,
		.reader = thread_of(&from.opener),
		.replied_at = from.is_closed_in_target ? window->start + window->duration_ns : 0,
		.ran_from = from.ran_from,
		.is_keyed = true,
	};

	rest.payload += header_size;
	rest.payload_size -= header_size;
	return decode_window(&rest, &request);
}

static struct record *decode_request(const struct perf_sample *sample)
{
	const size_t header_size = offsetof(struct pg_request_record, window);
	struct pg_request_record header;
	const struct pg_request *from = &header.request;

	if (sample->payload_size < header_size)
		return NULL;
	memcpy(&header, sample->payload, header_size);

	struct perf_sample rest = *sample;
	struct request_facts request = {
		.read_at = from->read_at,
		.reader = thread_of(&from->reader),
		.replied_at = from->replied_at,
		.ran_from = from->ran_from,
		.status = from->status,
		.gave_up = from->gave_up,
		.inferred = from->inferred,
	};

	for (size_t i = 0; i < from->client_wait_count && i < PG_CLIENT_WAITS; i++) {
		request.client_waits[i] = from->client_waits[i];
		request.client_ns += from->client_waits[i].ns;
	}
	memcpy(request.address, header.address, sizeof(request.address) - 1);
	rest.payload += header_size;
	rest.payload_size -= header_size;
	return decode_window(&rest, &request);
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
	case PG_RECORD_DESCRIBED:
	case PG_RECORD_BEFORE:
		return decode_moment(sample, cpu);
	case PG_RECORD_STUCK:
		return decode_stuck(sample);
	case PG_RECORD_WAKE:
		return decode_wake(sample);
	case PG_RECORD_WINDOW:
		return decode_window(sample, NULL);
	case PG_RECORD_KEYED:
		return decode_keyed(sample);
	case PG_RECORD_REQUEST:
		return decode_request(sample);
	case PG_RECORD_THREAD_WAIT:
		return decode_thread_wait(sample);
	case PG_RECORD_UNSENT:
		return decode_unsent(sample);
	case PG_RECORD_CGROUP:
		return decode_cgroup(sample);
	case PG_RECORD_MARK:
		return decode_mark(sample);
	case PG_RECORD_READYING:
		return decode_readying(sample);
	case PG_RECORD_FOLLOWING:
		return decode_following(sample);
	default:
		return NULL;
	}
}

struct lost_moment decode_loss(const struct perf_sample *sample)
{
	struct perf_sample rest = *sample;
	struct pg_description description;
	struct pg_moment moment;

	if (!read_described(&rest, &description, &moment))
		return (struct lost_moment){0};

	struct lost_moment lost = {.is_wait = moment.kind == PG_RECORD_WAIT};

	if (moment.kind == PG_RECORD_BEFORE)
		lost.before_from = sample->time - moment.sample.period;
	if (is_followed(&moment, &description))
		lost.gap_from = lost.is_wait ? description.unsent.from ?: description.wait.start
					     : sample->time;
	if (moment.token) {
		lost.record = record_new(RECORD_LOSS, sample->time, 0);
		lost.record->token = moment.token;
		lost.record->deadline = moment.deadline;
	}
	return lost;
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
