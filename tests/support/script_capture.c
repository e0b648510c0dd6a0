/*
 * script_capture PATH: drives the capture writer by the steps that made.py sends on stdin. A step
 * is fields of the form "KEY=VALUE", each ended by a null byte, and then an empty field.
 */
#include <linux/perf_event.h>

#include "os/clock.h"
#include "base/vec.h"
#include "capture/writer.h"
#include "synthetic.h"

static const char *path;
static struct capture_writer *writer;
static struct synthetic made;
static struct capture_totals totals;
static VEC(struct capture_trigger) triggers;
static VEC(char *) fields;
static uint64_t started;
static bool counts_labels;
static struct label_batch labels;

static bool read_step(void)
{
	while (fields.count)
		free(fields.items[--fields.count]);
	for (;;) {
		auto_free char *field = NULL;
		size_t size;

		if (getdelim(&field, &size, '\0', stdin) <= 1)
			return fields.count;
		vec_push(&fields, take(field));
	}
}

/* NULL if the step has no such field. */
static const char *text(const char *key)
{
	vec_for_each(field, &fields)
		if (!strncmp(*field, key, strlen(key)) && (*field)[strlen(key)] == '=')
			return *field + strlen(key) + 1;
	return NULL;
}

static uint64_t number(const char *key)
{
	return strtoull(text(key) ?: "0", NULL, 10);
}

static struct stack *stack(const char *key)
{
	struct stack *result = text(key) ? synthetic_stack(&made, text(key)) : NULL;

	if (result && text("cut_by"))
		result->cut_cause = capture_cut_named(text("cut_by"));
	return result;
}

/* "PID TID COMM" */
static struct thread thread(const char *key)
{
	struct thread result = {0};
	char *rest;

	result.pid = strtoul(text(key) ?: "", &rest, 10);
	result.tid = strtoul(rest, &rest, 10);
	snprintf(result.comm, sizeof(result.comm), "%s", rest + (*rest == ' '));
	return result;
}

static void fail(const struct error *error)
{
	fprintf(stderr, "%s\n", error->text);
	exit(1);
}

static void create(void)
{
	static const struct event events[] = {
		{"cpu-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, true, 200000, 0},
		{"page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, false, 0, 5000},
	};
	const struct capture_settings settings = {
		.rule = text("rule"),
		.name = text("rule_name"),
		.target = text("target"),
		.pacer = "timer",
		.scope = capture_scope_named(text("scope")),
		.slower_than_ns = number("slower_than"),
		.after_ns = number("after"),
		.before_ns = number("before"),
		.stack_bytes = number("stack_bytes"),
		.data = number("data"),
		.events = events + number("no_clock"),
		.event_count = ARRAY_SIZE(events) - number("no_clock"),
		.recording_started = number("recording"),
		.kept_before = number("kept_before"),
		.counts = &events[1],
		.count_count = number("counting"),
		.started = started = now_ns(),
		.started_realtime = number("started_realtime"),
	};
	struct error error;

	counts_labels = number("counts_labels");
	if (capture_create(path, &settings, number("owner"), number("owner"), &writer, &error))
		fail(&error);
}

static void count_windows(uint64_t count, uint64_t ns, bool abandoned)
{
	const struct label_windows timed = {pg_bucket_of(ns), count, count * ns, ns};
	const struct label_windows untimed = {.bucket = NO_BUCKET, .count = count};

	if (counts_labels && count)
		label_batch_add(&labels, text("label"), abandoned ? &untimed : &timed);
	for (; count && !abandoned; count--)
		histogram_add(&totals.histogram, ns);
}

static void add_window(void)
{
	const struct request_facts request = {.status = number("status"),
					      .gave_up = number("gave_up"),
					      .client_ns = number("client")};
	const struct window window = {
		.thread = thread("thread"),
		.cpu = number("cpu"),
		.scope = capture_scope_named(text("scope")),
		.end = capture_end_named(text("end")),
		.baseline = number("baseline"),
		.lost_samples = number("lost_samples"),
		.start = started + number("start"),
		.duration_ns = number("duration"),
		.after_ns = number("after"),
		.times = {number("running"), number("runnable"), number("blocked"),
			  number("unsampled")},
		.counts = {number("count")},
		.label = text("label"),
		.cgroup = text("cgroup"),
		.request = text("status") ? &request : NULL,
	};

	if (number("update")) {
		capture_update_window(writer, (int64_t)number("update"), &window);
		return;
	}

	const int64_t id = capture_add_window(writer, &window);

	if (text("before"))
		capture_add_before(writer, id, number("before"), number("before_lost"));
	if (window.start + window.duration_ns > totals.time)
		totals.time = window.start + window.duration_ns;
	totals.counters.value[COUNTER_WINDOWS_TOO_FAST] += window.baseline;
	count_windows(1, window.duration_ns, window.end == PG_END_ABANDONED);
}

static void add_samples(void)
{
	struct sample sample = {
		.thread = thread("thread"),
		.cpu = number("cpu"),
		.event = number("event"),
		.time = started + number("time"),
		.weight = number("weight"),
		.stack = stack("stack"),
		.data_address = number("address"),
		.data_mapping = text("mapping"),
		.resource = {.kind = text("memory_limit") ? PG_ON_MEMORY : 0,
			     .name = text("memory_limit")},
	};

	for (uint64_t left = number("repeat"); left; left--, sample.time += number("every") ?: 1)
		if (number("before"))
			capture_add_before_sample(writer, &sample);
		else
			capture_add_sample(writer, (int64_t)number("window"), &sample);
}

static void add_wait(void)
{
	const struct wait wait = {
		.start = started + number("start"),
		.blocked_ns = number("blocked"),
		.runnable_ns = number("runnable"),
		.count = number("count"),
		.stack = stack("stack"),
		.waker = thread("waker"),
		.waker_stack = stack("waker_stack"),
		.holder = thread("holder"),
		.throttled_ns = number("throttled"),
		.throttled_cgroup = text("cgroup"),
		.quota_ns = number("quota"),
		.quota_period_ns = number("period"),
	};

	capture_add_wait(writer, (int64_t)number("window"), &wait);
}

/* The fields of a link end in its place in the chain: "thread0", "reason0", "thread1"... */
static void add_part(void)
{
	struct path_link links[MAX_CHAIN] = {0};
	struct path_part part = {started + number("start"), number("duration"), 0, links, 0};
	char key[32];

#define OF_LINK(name) (snprintf(key, sizeof(key), name "%zu", part.link_count), key)
	for (; text(OF_LINK("reason")); part.link_count++) {
		struct path_link *link = &links[part.link_count];

		link->reason = reason_named(text(OF_LINK("reason")));
		link->thread = thread(OF_LINK("thread"));
		link->resource = text(OF_LINK("resource"));
		link->cgroup = text(OF_LINK("cgroup"));
		link->stack = stack(OF_LINK("stack"));
		link->quota_ns = number("quota");
		link->quota_period_ns = number("period");
	}
	while (strcmp(state_name(part.state), text("state")))
		part.state++;
	capture_add_part(writer, (int64_t)number("window"), &part);
}

static void add_totals(void)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		totals.counters.value[i] += number(counter_info[i].name);
	count_windows(number("windows_too_fast") + number("windows_over_limit"), number("duration"),
		      false);
	if (text("trigger"))
		vec_push(&triggers,
			 (struct capture_trigger){xstrdup(text("trigger")), number("opens"),
						  number("hits"), number("matches")});
	if (text("listener")) {
		struct listener *listener =
			&totals.traffic.listeners[totals.traffic.listener_count++];

		snprintf(listener->address, sizeof(listener->address), "%s", text("listener"));
		listener->inferred = number("inferred");
	}
	totals.traffic.unpaired[UNPAIRED_HTTP2] += number("http2");
	if (text("notice"))
		capture_add_notice(writer, text("notice"));
}

static void commit(void)
{
	struct error error = {""};

	totals.time =
		text("time") ? started + number("time") : (totals.time ?: started) + NS_PER_S / 10;
	totals.quiet_until = started + number("quiet_until");
	capture_add_labels(writer, &labels);
	label_batch_free(&labels);
	totals.triggers = triggers.items;
	totals.trigger_count = triggers.count;
	capture_commit(writer, &totals, &error);
	totals.histogram.max_ns = 0;
	printf("{\"event\": \"commit\", \"error\": \"%s\"}\n", error.text);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = {
		{"create", create}, {"window", add_window}, {"samples", add_samples},
		{"wait", add_wait}, {"totals", add_totals}, {"commit", commit},
		{"part", add_part},
	};
	struct error error = {"usage: script_capture PATH <SCRIPT"};

	if (argc != 2)
		fail(&error);
	path = argv[1];
	while (read_step())
		for (size_t i = 0; i < ARRAY_SIZE(steps); i++)
			if (!strcmp(text("do") ?: "", steps[i].name))
				steps[i].run();
	if (!writer || capture_finish(writer, &error))
		fail(&error);
	return 0;
}
