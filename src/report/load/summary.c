#include "report/load/summary.h"

#include <linux/perf_event.h>
#include <string.h>

#include "base/text.h"
#include "capture/schema.h"
#include "report/common/probe_overhead.h"
#include "report/load/names.h"
#include "report/load/rules.h"

/* Steps QUERY, which selects a value by name, to that value. */
static bool find_named(struct loader *loader, sqlite3_stmt *query, const char *name)
{
	if (!query)
		return false;
	sqlite3_reset(query);
	sqlite3_bind_text(query, 1, name, -1, SQLITE_STATIC);
	return capture_next(&loader->reader, query);
}

static const char *text_named(struct loader *loader, sqlite3_stmt *query, const char *name)
{
	return find_named(loader, query, name) ? load_string(loader, capture_text(query, 0)) : NULL;
}

static uint64_t number_named(struct loader *loader, sqlite3_stmt *query, const char *name)
{
	const int64_t number = find_named(loader, query, name) ? sqlite3_column_int64(query, 0) : 0;

	return number < 0 ? 0 : number;
}

static uint64_t amount_named(struct loader *loader, sqlite3_stmt *query, const char *name)
{
	return find_named(loader, query, name) ? capture_amount(&loader->reader, query, 0) : 0;
}

static void read_rule(struct loader *loader, struct report_capture *capture)
{
	struct selection *selection = loader->selection;
	auto_with(rule_identity_free) struct rule_identity identity =
		rule_identity_read(&loader->reader);

	if (load_is_new(loader, SHARED_RULE, identity.key, selection->rules.count,
			&capture->rule)) {
		load_charge(loader, sizeof(struct report_rule) + sizeof(struct endings));
		vec_push(&selection->rules,
			 (struct report_rule){.name = load_string(loader, identity.name),
					      .triggers = load_string(loader, identity.triggers),
					      .of_requests = starts_with(identity.triggers,
									 "--during request",
									 "--during 'request ")});
		vec_push(&loader->endings, (struct endings){0});
	}
	capture->tag = capture_tag_of(capture->started_realtime, capture->started_monotonic,
				      identity.name);
	capture->has_user_programs = identity.has_user_programs;
	capture->sets_breakpoints = identity.has_user_programs || may_trap(identity.triggers);
}

static void read_settings(struct loader *loader, struct report_capture *capture)
{
	auto_finalize sqlite3_stmt *settings =
		capture_query(&loader->reader, "SELECT value FROM settings WHERE name = ?");
	auto_finalize sqlite3_stmt *machine =
		capture_query(&loader->reader, "SELECT value FROM machine WHERE name = ?");
	const int scope = capture_scope_named(text_named(loader, settings, "scope"));

	capture->command = text_named(loader, settings, "rule") ?: "";
	capture->target = text_named(loader, settings, "target") ?: "";
	capture->pacer = text_named(loader, settings, "pacer") ?: "";
	capture->version = text_named(loader, settings, "version") ?: "";
	capture->scope = scope < 0 ? PG_SCOPE_THREAD : scope;
	capture->slower_than_ns = amount_named(loader, settings, "slower_than_ns");
	capture->after_ns = amount_named(loader, settings, "after_ns");
	capture->auto_threshold = number_named(loader, settings, "auto_threshold");
	capture->before_ns = amount_named(loader, settings, "before_ns");
	capture->before_started = number_named(loader, settings, "recording_started_ns");
	capture->stack_bytes = number_named(loader, settings, "stack_bytes");
	capture->data = number_named(loader, settings, "data");
	capture->started_realtime = number_named(loader, settings, "started_realtime_ns");
	capture->started_monotonic = amount_named(loader, settings, "started_monotonic_ns");
	if (find_named(loader, settings, "clock_steps") &&
	    !clock_steps_parse(capture_text(settings, 0), &capture->clock_steps))
		capture_damaged(&loader->reader, "the steps of its clock make no sense");
	load_charge(loader, capture->clock_steps.all.count * sizeof(struct clock_step));
	capture->host = text_named(loader, machine, "host") ?: "";
	capture->kernel = text_named(loader, machine, "kernel") ?: "";
	capture->architecture = text_named(loader, machine, "architecture") ?: "";
	capture->cpus = number_named(loader, machine, "cpus");
	capture_format_time(capture->started_realtime, capture->started);
}

static bool counts_cycles(const struct report_event *event)
{
	return event->type == PERF_TYPE_HARDWARE && (event->config == PERF_COUNT_HW_CPU_CYCLES ||
						     event->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static void read_events(struct loader *loader, struct report_capture *capture)
{
	struct selection *selection = loader->selection;
	auto_finalize sqlite3_stmt *rows = capture_query(
		&loader->reader, "SELECT id, name, unit = 'nanoseconds', type, config, period, "
				 "frequency FROM events ORDER BY id");
	uint32_t cycles = NO_INDEX;

	capture->clock = NO_INDEX;
	while (capture_next(&loader->reader, rows)) {
		const struct report_event event = {
			.name = load_string(loader, capture_text(rows, 1) ?: ""),
			.is_time = sqlite3_column_int(rows, 2),
			.type = sqlite3_column_int64(rows, 3),
			.config = sqlite3_column_int64(rows, 4),
			.period = sqlite3_column_int64(rows, 5),
			.frequency = sqlite3_column_int64(rows, 6),
		};
		uint32_t index;

		if (load_is_new(loader, SHARED_EVENT, hash_text(0, event.name),
				selection->events.count, &index))
			vec_push(&selection->events, event);
		if (selection->events.count > MAX_REPORT_EVENTS)
			capture_damaged(&loader->reader, "it has too many events");
		numbers_put(&loader->files.items[loader->capture].events,
			    sqlite3_column_int64(rows, 0), index);
		if (loader->request.event && !strcmp(loader->request.event, event.name))
			selection->event = index;
		if (event.is_time && capture->clock == NO_INDEX)
			capture->clock = index;
		if (counts_cycles(&event) && cycles == NO_INDEX)
			cycles = index;
	}
	if (capture->clock == NO_INDEX)
		capture->clock = cycles;
}

static void read_triggers(struct loader *loader, struct report_capture *capture)
{
	auto_finalize sqlite3_stmt *rows = capture_query(
		&loader->reader, "SELECT probe, opens, hits, matches FROM triggers ORDER BY id");

	while (capture_next(&loader->reader, rows)) {
		load_charge(loader, sizeof(struct report_trigger));
		vec_push(&capture->triggers,
			 (struct report_trigger){
				 .text = load_string(loader, capture_text(rows, 0) ?: ""),
				 .opens = sqlite3_column_int(rows, 1),
				 .hits = load_amount(loader, rows, 2),
				 .matches = load_amount(loader, rows, 3),
			 });
	}
}

static void read_totals(struct loader *loader, struct report_capture *capture)
{
	struct capture_reader *reader = &loader->reader;
	struct report_rule *rule = &loader->selection->rules.items[capture->rule];
	struct histogram *histogram = &rule->histogram;
	struct counters counters = {0};
	auto_finalize sqlite3_stmt *progress = capture_query(
		reader, "SELECT duration_ns, complete, window_sum_ns, window_max_ns FROM progress");
	auto_finalize sqlite3_stmt *counter =
		capture_query(reader, "SELECT value FROM counters WHERE name = ?");
	auto_finalize sqlite3_stmt *buckets =
		capture_query(reader, "SELECT low_ns, windows FROM histogram");
	auto_finalize sqlite3_stmt *labels = capture_query(reader, "SELECT 1 FROM labels");
	auto_finalize sqlite3_stmt *notices =
		capture_query(reader, "SELECT text FROM notices ORDER BY id");

	if (capture_next(reader, progress)) {
		const uint64_t max_ns = capture_amount(reader, progress, 3);

		capture->duration_ns = load_amount(loader, progress, 0);
		capture->complete = sqlite3_column_int(progress, 1);
		capture->is_live &= !capture->complete;
		histogram->sum_ns += load_amount(loader, progress, 2);
		if (max_ns > histogram->max_ns)
			histogram->max_ns = max_ns;
	}
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (find_named(loader, counter, counter_info[i].name))
			counters.value[i] = load_amount(loader, counter, 0);
	loader->counters = counters;
	capture->has_slices = reader->version > 1;
	capture->counts_labels = capture_next(reader, labels);
	capture->kept_all =
		counters_windows_seen(&counters) == counters.value[COUNTER_WINDOWS_KEPT];
	counters_add(&rule->counters, &counters);
	counters_add(&loader->selection->counters, &counters);
	rule->duration_ns += capture->duration_ns;
	capture->is_unwritten = !capture->complete && (reader->lacks_log || !capture->duration_ns);
	while (capture_next(reader, buckets))
		histogram->buckets[pg_bucket_of(capture_amount(reader, buckets, 0))] +=
			load_amount(loader, buckets, 1);
	while (capture_next(reader, notices))
		load_notice(loader, capture_text(notices, 0));
}

static void read_listeners(struct loader *loader)
{
	struct selection *selection = loader->selection;
	auto_finalize sqlite3_stmt *row =
		capture_query(&loader->reader, "SELECT address, inferred FROM listeners");

	while (capture_next(&loader->reader, row)) {
		const uint32_t address = load_resource_named(loader, capture_text(row, 0) ?: "");
		uint32_t index;

		if (load_is_new(loader, SHARED_LISTENER, address, selection->listeners.count,
				&index))
			vec_push(&selection->listeners, (struct report_listener){address, false});
		selection->listeners.items[index].inferred |= sqlite3_column_int(row, 1) != 0;
	}
}

static void read_unpaired(struct loader *loader)
{
	struct selection *selection = loader->selection;
	auto_finalize sqlite3_stmt *row =
		capture_query(&loader->reader,
			      "SELECT kind, advice, connections FROM unpaired WHERE connections");

	while (capture_next(&loader->reader, row)) {
		const struct report_unpaired unpaired = {
			.kind = load_string(loader, capture_text(row, 0) ?: ""),
			.advice = load_string(loader, capture_text(row, 1) ?: ""),
		};
		uint32_t index;

		if (load_is_new(loader, SHARED_UNPAIRED, hash_text(0, unpaired.kind),
				selection->unpaired.count, &index))
			vec_push(&selection->unpaired, unpaired);
		selection->unpaired.items[index].connections += load_amount(loader, row, 2);
	}
}

void load_summary(struct loader *loader)
{
	struct report_capture *capture = &loader->selection->captures.items[loader->capture];

	read_settings(loader, capture);
	read_rule(loader, capture);
	read_events(loader, capture);
	read_triggers(loader, capture);
	read_totals(loader, capture);
	read_listeners(loader);
	read_unpaired(loader);
}
