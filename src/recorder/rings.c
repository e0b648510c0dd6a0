#include "recorder/rings.h"

#include "gate/before.h"
#include "os/process.h"
#include "stream/decode.h"
#include "stream/drain.h"

/* Parts of the queue's limit. */
#define BACKLOG_DIVISOR 16
#define TRACKED_DIVISOR 8
/* The loop is woken when a ring is a quarter full. */
#define LATE_FILL 0.4

#define NO_REAL_TIME                                                                               \
	"records were lost while perfgate waited for a CPU; let it run in real time "              \
	"(CAP_SYS_NICE, or 'ulimit -r 3'), or give it a cgroup or a CPU of its own"
#define TOO_MANY                                                                                   \
	"records were lost because they came faster than perfgate could take them; a lower -F, "   \
	"smaller --stacks or a --slower-than makes fewer"

/* What explains a loss, as of the last look. A zeroed one will do for the first. */
struct loss_watch {
	bool saw_full_ring; /* since then */
	bool saw_full_queue;

	uint64_t time;
	uint64_t lost;
	uint64_t missed_ticks;
	struct thread_times draining;
	struct thread_times capturing;
};

struct rings {
	struct rings_spec spec;
	bool is_mapped; /* and started */
	bool has_news;
	struct worker *worker;
	struct subscription subscription;
	struct drain drain;
	struct loss_watch losses;
};

static void add_tracking(struct rings *rings, struct record *record)
{
	gate_track(rings->spec.gate, &record->tracking);
	rings->has_news = true;
	record_list_add(&rings->drain.tracked, record);
}

/* Returns the time up to which they reach. */
static uint64_t take_tracking(struct rings *rings)
{
	struct record_list records = {0};
	const uint64_t horizon = tracker_take(&rings->subscription, &records);

	for (struct record *record; (record = record_list_take(&records));)
		add_tracking(rings, record);
	return horizon;
}

static int subscribe(struct rings *rings, struct error *error)
{
	const struct rings_spec *spec = &rings->spec;

	return tracker_subscribe(spec->loop, spec->tracker,
				 gate_rings(spec->gate)->size / spec->tracker_divisor, spec->gate,
				 &rings->subscription, error);
}

static void watch(struct rings *rings, bool watched)
{
	rings->is_mapped = watched;
	rings->drain.sources.count = 0;
	vec_for_each(channel, &gate_rings(rings->spec.gate)->channels) {
		drainer_watch(rings->spec.drainer, (*channel)->fd, watched);
		if (watched)
			vec_push(&rings->drain.sources,
				 (struct drain_source){&(*channel)->ring, (*channel)->kind,
						       (*channel)->cpu});
	}
}

int rings_open(const struct rings_spec *spec, struct rings **out, struct error *error)
{
	*out = xmalloc(sizeof(**out));
	**out = (struct rings){
		.spec = *spec,
		.subscription = {.target = spec->target,
				 .drainer = spec->drainer,
				 .byte_limit = spec->queue_limit / TRACKED_DIVISOR},
	};
	return subscribe(*out, error);
}

void rings_start(struct rings *rings, struct worker *worker)
{
	rings->worker = worker;
	/* Processes may have come between the probes' attachment and the subscription. */
	if (rings->spec.target->kind != TARGET_COMMAND)
		gate_track(rings->spec.gate,
			   &(struct tracking){.kind = TRACKING_LOST, .time = now_ns()});
	watch(rings, true);
}

void rings_close(struct rings *rings)
{
	if (!rings)
		return;
	tracker_unsubscribe(&rings->subscription);
	drain_free(&rings->drain);
	free(rings);
}

static size_t room_below(size_t limit, size_t queued)
{
	return queued < limit ? limit - queued : 0;
}

/* Samples of --before come all the time, and concern no capture until a window is kept. */
static bool is_news(const struct record *record)
{
	return record->kind != RECORD_TRACKING && !record_is_of_before(record);
}

/* A window must come after word of any gap in its history, and before word that it has ended. */
static void submit(struct rings *rings, struct record_list *records, struct record *epochs)
{
	struct period *lost = &rings->drain.before_lost;
	struct record_list all = {0};

	before_take_gaps(gate_before(rings->spec.gate), &all);
	if (lost->from)
		record_list_add(&all, record_of_period(RECORD_BEFORE_LOSS, *lost));
	*lost = (struct period){0};
	record_list_join(&all, records);
	if (epochs)
		record_list_add(&all, epochs);
	worker_submit(rings->worker, &all);
}

void rings_drain(struct rings *rings)
{
	if (!rings->is_mapped)
		return;

	const size_t limit = rings->spec.queue_limit;
	const size_t queued = worker_queued_bytes(rings->worker);
	const struct drain_room room = {room_below(limit, queued),
					room_below(limit + limit / 2, queued)};
	struct drain *drain = &rings->drain;
	struct record_list records = {0};
	struct record *epochs = before_take_epochs(gate_before(rings->spec.gate));

	if (queued > limit / BACKLOG_DIVISOR || drain->fullest > LATE_FILL)
		loop_fell_behind(rings->spec.loop);

	const uint64_t horizon = take_tracking(rings);

	drain->fullest = 0;
	drain_note_gap(drain, gate_take_gap(rings->spec.gate, horizon));
	drain_until(drain, horizon, room, &records);
	rings->losses.saw_full_ring |= drain->fullest > 0.5;
	rings->losses.saw_full_queue |= records.bytes >= room.for_stacks;
	for (const struct record *at = records.first; at && !rings->has_news; at = at->next)
		rings->has_news = is_news(at);
	submit(rings, &records, epochs);
}

bool rings_have_news(const struct rings *rings)
{
	return rings->has_news;
}

/* How the thread that did not keep up spent the time in which something was lost. */
struct thread_use {
	bool was_awake;
	bool was_starved;
	bool ran_mostly;
	uint64_t awake_ns;
};

static struct thread_use use_between(struct thread_times from, struct thread_times to,
				     uint64_t elapsed_ns)
{
	const uint64_t running_ns = to.running_ns - from.running_ns;
	const uint64_t runnable_ns = to.runnable_ns - from.runnable_ns;

	return (struct thread_use){
		.was_awake = running_ns + runnable_ns > elapsed_ns / 2,
		.was_starved = runnable_ns > running_ns && runnable_ns > elapsed_ns / 50,
		.ran_mostly = running_ns >= elapsed_ns / 2,
		.awake_ns = running_ns + runnable_ns,
	};
}

/* A wait for a CPU is counted only when it ends, so it matters whether the thread IS_RUNNABLE. */
static const char *explain_full_queue(struct thread_use use, bool is_runnable, bool has_real_time)
{
	const bool starved = is_runnable ? !use.ran_mostly : use.was_starved;

	if (!use.was_awake && !is_runnable)
		return "records were lost while the capture waited for a disk or for a file to be "
		       "read; write it to a faster or less busy disk";
	/* In real time, the capture's thread waits by choice, between its turns. */
	return starved && !has_real_time ? NO_REAL_TIME : TOO_MANY;
}

static const char *explain_full_ring(struct thread_use use, uint64_t missed_ticks,
				     bool has_real_time)
{
	/* A brief wait for a CPU after a long stop does not explain the ticks that it missed. */
	const bool was_starved = use.was_starved && 4 * use.awake_ns >= missed_ticks * LOOP_TICK_NS;

	if (was_starved && !has_real_time)
		return NO_REAL_TIME;
	if (was_starved)
		return "records were lost while perfgate waited for a CPU, even in real time; give "
		       "it a CPU of its own";
	if (!use.was_awake && missed_ticks)
		return "records were lost while perfgate was stopped, frozen or held up in the "
		       "kernel";
	return TOO_MANY;
}

/* Returns advice if COUNTERS show losses since the last call, else NULL. */
static const char *explain_losses(struct rings *rings, const struct counters *counters,
				  uint64_t now)
{
	const struct loop_health loop = drainer_health(rings->spec.drainer);
	const pid_t capturing_thread = worker_thread(rings->worker);
	struct loss_watch *watch = &rings->losses;
	const struct loss_watch before = *watch;
	const uint64_t elapsed_ns = now - before.time;

	*watch = (struct loss_watch){
		.time = now,
		.lost = counters->value[COUNTER_SAMPLES_LOST] +
			counters->value[COUNTER_WAITS_LOST] + counters->value[COUNTER_WINDOWS_LOST],
		.missed_ticks = loop.missed_ticks,
		.draining = thread_times_of(loop.thread),
		.capturing = thread_times_of(capturing_thread),
	};
	if (watch->lost == before.lost)
		return NULL;
	if (before.saw_full_queue)
		return explain_full_queue(
			use_between(before.capturing, watch->capturing, elapsed_ns),
			process_status_of(capturing_thread).is_runnable, loop.has_real_time);
	if (before.saw_full_ring)
		return explain_full_ring(use_between(before.draining, watch->draining, elapsed_ns),
					 watch->missed_ticks - before.missed_ticks,
					 loop.has_real_time);
	/* A full table or a CPU that has just come online is no reason for any advice. */
	return NULL;
}

void rings_account(struct rings *rings, struct counters *counters, uint64_t now)
{
	rings->has_news = false;
	counters_add(counters, &rings->drain.counters);
	counters->value[COUNTER_TRACKING_LOST] += rings->subscription.lost;

	const char *advice = explain_losses(rings, counters, now);

	if (advice)
		notify(rings->spec.notifier, "%s", advice);
}

bool rings_are_mapped(const struct rings *rings)
{
	return rings->is_mapped;
}

bool rings_are_stale(const struct rings *rings)
{
	return rings->is_mapped &&
	       rings->spec.tracker.cpu_changes != loop_cpu_changes(rings->spec.loop);
}

void rings_renew(struct rings *rings)
{
	struct error error;

	if (rings_are_stale(rings))
		rings_unmap(rings);
	if (rings->is_mapped)
		return;
	rings->spec.tracker.cpu_changes = loop_cpu_changes(rings->spec.loop);
	if (gate_map(rings->spec.gate, &error) || subscribe(rings, &error)) {
		gate_unmap(rings->spec.gate);
		notify(rings->spec.notifier, "not sampling until this is mended: %s", error.text);
		return;
	}
	watch(rings, true);
	add_tracking(rings,
		     decode_tracking(&(struct tracking){.kind = TRACKING_LOST, .time = now_ns()}));
	rings_drain(rings);
}

void rings_unmap(struct rings *rings)
{
	if (!rings->is_mapped)
		return;
	rings_drain(rings);
	tracker_unsubscribe(&rings->subscription);
	watch(rings, false);
	gate_unmap(rings->spec.gate);
}
