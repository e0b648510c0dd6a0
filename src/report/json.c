/* The summary and the kept windows, for scripts. */
#include "report/json.h"

#include "base/text.h"
#include "capture/schema.h"
#include "model/label_tally.h"
#include "report/common/notes.h"
#include "report/common/window_causes.h"
#include "report/common/words.h"
#include "report/compare/json.h"
#include "report/format.h"
#include "report/json_before.h"
#include "report/load/label_rows.h"
#include "report/load/rows.h"

#define JSON_VERSION 1

/* This escapes all that could steer a terminal. DEL stays, and is harmless. */
#define DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY)

void json_put(json_t *value, FILE *out)
{
	auto_free char *text = json_dumps(value, DUMP_FLAGS);

	fputs(text, out);
	json_decref(value);
}

static void put_member(const char *name, json_t *value, FILE *out)
{
	fprintf(out, "\"%s\": ", name);
	json_put(value, out);
	fputs(",\n ", out);
}

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)value);
}

static json_t *number_or_null(bool known, uint64_t value)
{
	return known ? number(value) : json_null();
}

static json_t *times_json(const struct pg_times *times)
{
	return json_pack("{so so so so}", "running", number(times->running), "runnable",
			 number(times->runnable), "blocked", number(times->blocked), "unsampled",
			 number(times->unsampled));
}

static json_t *captures_json(const struct selection *selection)
{
	json_t *captures = json_array();

	vec_for_each(capture, &selection->captures)
		json_array_append_new(captures,
				      json_pack("{ss ss so sb sb ss ss ss so sb so}", "path",
						capture->raw_path, "started", capture->started,
						"duration_ns", number(capture->duration_ns),
						"complete", capture->complete, "live",
						capture->is_live, "rule", capture->command,
						"target", capture->target, "pacer", capture->pacer,
						"slower_than_ns", number(capture->slower_than_ns),
						"auto_threshold", capture->auto_threshold,
						"before_ns", number(capture->before_ns)));
	return captures;
}

static json_t *windows_json(const struct selection *selection, const struct counters *counters)
{
	const uint64_t *value = counters->value;
	const bool known = !selection->precision.hides_outcomes;

	return json_pack("{so so so so so so}", "seen", number(counters_windows_seen(counters)),
			 "kept", number(value[COUNTER_WINDOWS_KEPT]), "too_fast",
			 number_or_null(known, value[COUNTER_WINDOWS_TOO_FAST]), "over_limit",
			 number_or_null(known, value[COUNTER_WINDOWS_OVER_LIMIT]), "over_budget",
			 number_or_null(known, value[COUNTER_WINDOWS_OVER_BUDGET]), "lost",
			 number_or_null(known, value[COUNTER_WINDOWS_LOST]));
}

static json_t *time_or_null(bool known, uint64_t realtime)
{
	char text[32];

	capture_format_time(realtime, text);
	return known ? json_string(text) : json_null();
}

static json_t *range_json(const struct selection *selection)
{
	const struct report_range *range = &selection->filter.range;
	const struct count_precision *precision = &selection->precision;
	const struct report_range covered = covered_range(selection);

	if (!range->to)
		return json_null();
	return json_pack("{so so so so so so so}", "since", time_or_null(range->from, range->from),
			 "until", time_or_null(range->to != RANGE_NO_END, range->to),
			 "covered_since", time_or_null(covered.to, covered.from), "covered_until",
			 time_or_null(covered.to, covered.to), "edge_ns",
			 number(precision->edge_ns), "label_edge_ns",
			 number(precision->label_edge_ns), "whole_captures",
			 number(precision->of_whole_capture));
}

static json_t *skipped_json(const struct report_omissions *omissions)
{
	json_t *skipped = json_array();

	vec_for_each(file, &omissions->skipped)
		json_array_append_new(skipped, json_pack("{ss ss}", "path", file->raw_path,
							 "reason", file->reason));
	return skipped;
}

static json_t *durations_json(const struct histogram *histogram)
{
	return json_pack("{so so so so}", "p50", number(histogram_percentile(histogram, 0.5)),
			 "p99", number(histogram_percentile(histogram, 0.99)), "p999",
			 number(histogram_percentile(histogram, 0.999)), "max",
			 number(histogram->max_ns));
}

static json_t *excluded_json(uint64_t abandoned, uint64_t still_open)
{
	return json_pack("{so so}", "abandoned", number(abandoned), "still_open",
			 number(still_open));
}

static json_t *ratio(uint64_t part, uint64_t whole)
{
	return json_real(whole ? (double)part / (double)whole : 0);
}

static json_t *rule_json(const struct selection *selection, uint32_t index)
{
	const struct report_rule *rule = &selection->rules.items[index];
	json_t *captures = json_array();

	for (size_t i = 0; i < selection->captures.count; i++)
		if (selection->captures.items[i].rule == index)
			json_array_append_new(captures, number(i));
	return json_pack("{ss? ss so so so so so so so}", "name", rule->name, "triggers",
			 rule->triggers, "captures", captures, "windows",
			 windows_json(selection, &rule->counters), "stray_closes",
			 number(rule->counters.value[COUNTER_STRAY_CLOSES]), "duration_ns",
			 durations_json(&rule->histogram), "left_out",
			 excluded_json(rule->abandoned, rule->still_open), "blind_ns",
			 number(blind_time(rule)), "blind_ratio",
			 ratio(blind_time(rule), rule->duration_ns));
}

static void put_rules(const struct selection *selection, FILE *out)
{
	json_t *rules = json_array();
	uint64_t abandoned = 0;
	uint64_t still_open = 0;
	uint64_t blind_ns = 0;
	uint64_t duration_ns = 0;

	vec_for_each(rule, &selection->rules) {
		json_array_append_new(rules, rule_json(selection, rule - selection->rules.items));
		abandoned += rule->abandoned;
		still_open += rule->still_open;
		blind_ns += blind_time(rule);
		duration_ns += rule->duration_ns;
	}
	put_member("duration_ns",
		   only_rule(selection) ? durations_json(&only_rule(selection)->histogram)
					: json_null(),
		   out);
	put_member("left_out", excluded_json(abandoned, still_open), out);
	put_member("blind_ns", number(blind_ns), out);
	put_member("blind_ratio", ratio(blind_ns, duration_ns), out);
	put_member("rules", rules, out);
}

static json_t *total_times_json(const struct selection *selection)
{
	bool timed = selection->totals.any_timed;

	vec_for_each(capture, &selection->captures)
		timed |= !selection->totals.kept && capture->scope == PG_SCOPE_THREAD;
	return timed ? times_json(&selection->totals.kept_times) : json_null();
}

static json_t *throttled_json(const struct selection *selection)
{
	auto_tally struct tally quotas = {0};
	json_t *list = json_array();

	vec_for_each(sum, &selection->sums)
		if (in_profile(&sum->share) && sum->share.tag == TAG_THROTTLED)
			tally_add(&quotas, sum->share.quota, sum->wall_ns);
	tally_sort(&quotas);
	vec_for_each(entry, &quotas.entries) {
		const struct report_quota *quota = &selection->quotas.items[entry->key];

		json_array_append_new(
			list,
			json_pack("{ss? so so so}", "cgroup", quota->cgroup, "quota_ns",
				  number_or_null(quota->quota_ns, quota->quota_ns), "period_ns",
				  number_or_null(quota->period_ns, quota->period_ns), "time_ns",
				  number(entry->weight)));
	}
	return list;
}

static json_t *events_json(const struct selection *selection)
{
	json_t *events = json_array();

	for (size_t i = 0; i < selection->events.count; i++) {
		const struct report_event *event = &selection->events.items[i];

		if (!selection->one_event || selection->event == i)
			json_array_append_new(
				events,
				json_pack("{ss ss so so}", "name", event->name, "unit",
					  event->is_time ? "nanoseconds" : "count", "samples",
					  number(event->samples), "weight", number(event->weight)));
	}
	return events;
}

static json_t *label_json(const struct label_row *row)
{
	auto_free char *label = text_utf8(row->raw ?: OTHER_LABELS);
	json_t *durations = row->knows_seen
				    ? json_pack("{so so so so}", "p50", number(row->p50_ns), "p99",
						number(row->p99_ns), "p999", number(row->p999_ns),
						"max", number(row->max_ns))
				    : json_null();

	return json_pack("{ss so so so so so}", "label", label, "rule", number(row->rule), "seen",
			 number_or_null(row->knows_seen, row->seen), "kept", number(row->kept),
			 "kept_ns", number(row->kept_ns), "duration_ns", durations);
}

static json_t *labels_json(const struct label_rows *rows)
{
	json_t *labels = json_array();

	vec_for_each(row, rows)
		json_array_append_new(labels, label_json(row));
	return labels;
}

static json_t *cautions_json(const struct selection *selection)
{
	auto_with(notes_free) struct notes notes = notes_of(selection);
	json_t *cautions = json_array();

	vec_for_each(note, &notes.list)
		if (note->severity == NOTE_CAUTION)
			json_array_append_new(cautions, json_string(note->text));
	return cautions;
}

static json_t *counters_json(const struct counters *counters)
{
	json_t *all = json_object();

	for (int i = 0; i < COUNTER_COUNT; i++)
		json_object_set_new(all, counter_info[i].name, number(counters->value[i]));
	return all;
}

static json_t *notices_json(const struct selection *selection)
{
	json_t *notices = json_array();

	vec_for_each(notice, &selection->notices)
		json_array_append_new(notices, json_string(*notice));
	return notices;
}

static const char *resource_name(const struct selection *selection, uint32_t resource)
{
	return resource == NO_INDEX ? NULL : selection->resources.items[resource].raw;
}

static void put_traffic(const struct selection *selection, FILE *out)
{
	json_t *listeners = json_array();
	json_t *unpaired = json_array();

	vec_for_each(listener, &selection->listeners)
		json_array_append_new(listeners,
				      json_pack("{ss sb}", "address",
						resource_name(selection, listener->address),
						"inferred", listener->inferred));
	vec_for_each(entry, &selection->unpaired)
		json_array_append_new(unpaired, json_pack("{ss so ss}", "kind", entry->kind,
							  "connections", number(entry->connections),
							  "advice", entry->advice));
	put_member("listeners", listeners, out);
	put_member("unpaired", unpaired, out);
}

static json_t *activity_json(const struct selection *selection, const struct activity *activity)
{
	json_t *stack = json_array();

	vec_for_each(function, &activity->site.functions)
		json_array_append_new(stack,
				      json_string(selection->functions.items[*function].name));
	return json_pack("{ss ss? so}", "reason", reason_name(activity->link.reason), "resource",
			 resource_name(selection, activity->link.resource), "stack", stack);
}

static json_t *link_json(const struct selection *selection, const struct activity *activity)
{
	const struct report_link *link = &activity->link;
	json_t *json = json_pack("{so so ss ss*}", "pid", number(link->thread.pid), "tid",
				 number(link->thread.tid), "comm",
				 selection->comms.items[link->thread.comm].raw, "cgroup",
				 resource_name(selection, link->cgroup));

	json_object_update_new(json, activity_json(selection, activity));
	return json;
}

json_t *json_of_cause(const struct selection *selection, const struct cause *cause,
		      uint64_t windows)
{
	const size_t last = cause->chain.count - 1;
	json_t *json =
		json_pack("{so so}", "time_ns", number(cause->weight), "windows", number(windows));
	json_t *through = json_array();

	for (size_t i = 1; i < last; i++)
		json_array_append_new(through, link_json(selection, &cause->chain.items[i]));
	json_object_update_new(json, activity_json(selection, cause->chain.items));
	json_object_set_new(json, "through", through);
	json_object_set_new(json, "root",
			    last ? link_json(selection, &cause->chain.items[last]) : json_null());
	return json;
}

static json_t *window_json(const struct selection *selection, const struct report_window *window,
			   uint64_t throttled_ns)
{
	const bool ended = window->end != PG_END_ABANDONED;
	const bool timed = ended && window->scope == PG_SCOPE_THREAD;
	auto_free char *label = window->raw_label ? text_utf8(window->raw_label) : NULL;
	json_t *counts = json_object();
	const char *unknown = NULL;

	for (uint32_t i = 0; i < window->count_count; i++) {
		const struct report_count *count = &window->counts[i];

		json_object_set_new(counts, selection->count_names.items[count->name],
				    number_or_null(count->value != PG_COUNT_UNKNOWN, count->value));
		if (count->value == PG_COUNT_UNKNOWN)
			unknown = UNKNOWN_COUNT_REASON;
	}
	return json_pack(
		"{so sI so so ss ss? sI so so ss sb sb so so so ss*}", "capture",
		number(window->capture), "id", (json_int_t)window->id, "pid",
		number(window->thread.pid), "tid", number(window->thread.tid), "comm",
		selection->comms.items[window->thread.comm].raw, "label", label, "start_ns",
		(json_int_t)window->start, "duration_ns",
		number_or_null(ended, window->duration_ns), "open_ns", number(window->duration_ns),
		"end", capture_end_name(window->end), "still_open",
		window->exclusion == EXCLUDED_STILL_OPEN, "lost_samples", window->lost_samples,
		"time_ns", timed ? times_json(&window->times) : json_null(), "throttled_ns",
		number_or_null(timed, throttled_ns), "counts", counts, "counts_unknown", unknown);
}

json_t *json_of_window(const struct selection *selection, const struct report_window *window,
		       uint64_t throttled_ns)
{
	json_t *json = window_json(selection, window, throttled_ns);
	char opened[32];

	capture_format_time(opened_at(selection, window), opened);
	json_object_set_new(json, "uid", json_string(uid_of(selection, window).text));
	json_object_set_new(json, "started", json_string(opened));
	json_object_set_new(json, "cgroup",
			    json_pack("s?", resource_name(selection, window->cgroup)));
	json_object_set_new(json, "gave_up", json_boolean(window->gave_up));
	json_object_set_new(json, "status", number_or_null(window->status, window->status));
	return json;
}

struct lister {
	struct row_visitor visitor;
	const struct selection *selection;
	FILE *out;
	uint64_t listed;
	uint64_t *windows; /* by cause: how many had time in it */

	/* Of the window being read. */
	uint64_t throttled_ns;
	struct window_causes sum;
};

static struct lister *lister_of(struct row_visitor *visitor)
{
	return container_of(visitor, struct lister, visitor);
}

static void begin_window(struct row_visitor *visitor, const struct report_window *window)
{
	lister_of(visitor)->throttled_ns = 0;
	window_causes_begin(&lister_of(visitor)->sum, window);
}

static void add_part(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_part *part)
{
	(void)window;
	window_causes_add_part(&lister_of(visitor)->sum, part);
}

static void add_wait(struct row_visitor *visitor, const struct report_window *window,
		     const struct report_wait *wait)
{
	struct lister *lister = lister_of(visitor);

	window_causes_add_wait(&lister->sum, wait);
	lister->throttled_ns += wait->throttled_ns;
	if (lister->throttled_ns > window->times.runnable)
		lister->throttled_ns = window->times.runnable;
}

static void add_sample(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	(void)window;
	window_causes_add_sample(&lister_of(visitor)->sum, sample);
}

static void list_window(struct row_visitor *visitor, const struct report_window *window)
{
	struct lister *lister = lister_of(visitor);
	uint32_t cause = NO_INDEX;

	if (window->baseline || ferror(lister->out))
		return;
	if (window->scope == PG_SCOPE_THREAD && window->end != PG_END_ABANDONED) {
		cause = window_causes_end(&lister->sum);
		vec_for_each(entry, &lister->sum.times.entries)
			lister->windows[entry->key]++;
	}

	json_t *json = json_of_window(lister->selection, window, lister->throttled_ns);

	if (lister->selection->with_before)
		json_object_set_new(json, "before",
				    json_pack("{so sb}", "sampled_ns", number(window->before_ns),
					      "lost", window->before_lost));
	json_object_set_new(json, "cause", number_or_null(cause != NO_INDEX, cause));
	fputs(lister->listed++ ? ",\n  " : "\n  ", lister->out);
	json_put(json, lister->out);
}

/* Window by window, since a tree of a million of them would take gigabytes. */
static int json_write(const struct report *report, FILE *out, struct error *error)
{
	const struct selection *selection = report->selections;
	const uint64_t *counter = selection->counters.value;
	auto_with(causes_free) struct causes causes = causes_of_windows(selection);
	auto_free uint64_t *windows = xcalloc(causes.list.count, sizeof(*windows));
	struct lister lister = {
		.visitor = {begin_window, add_part, add_wait, list_window, add_sample,
			    .samples_by_window = true},
		.selection = selection,
		.out = out,
		.windows = windows,
		.sum.causes = &causes,
	};
	auto_with(label_rows_free) struct label_rows labels = {0};
	int status = label_rows_of(selection, &labels, error);

	if (status)
		return status;
	fputc('{', out);
	put_member("version", number(JSON_VERSION), out);
	put_member("captures", captures_json(selection), out);
	put_member("skipped", skipped_json(&report->omissions), out);
	put_member("range", range_json(selection), out);
	put_member("windows", windows_json(selection, &selection->counters), out);
	put_member("stray_closes", number(counter[COUNTER_STRAY_CLOSES]), out);
	put_rules(selection, out);
	put_traffic(selection, out);
	put_member("labels", labels_json(&labels), out);
	put_member("changes", changes_json(report), out);
	put_member("compared", compared_json(report), out);
	put_member("cautions", cautions_json(selection), out);
	put_member("time_ns", total_times_json(selection), out);
	put_member("probe_ns", number(time_with_tag(selection, TAG_PROBE)), out);
	put_member("throttled", throttled_json(selection), out);
	put_member("samples", number(selection->totals.samples), out);
	put_member("events", events_json(selection), out);
	put_member("lost",
		   json_pack("{so so so}", "samples", number(counter[COUNTER_SAMPLES_LOST]),
			     "tracking", number(counter[COUNTER_TRACKING_LOST]), "waits",
			     number(counter[COUNTER_WAITS_LOST])),
		   out);
	put_member("counters", counters_json(&selection->counters), out);
	put_member("notices", notices_json(selection), out);
	json_put_before(selection, out);
	fputs("\"kept\": [", out);
	status = selection_scan(selection, &lister.visitor, error);
	window_causes_free(&lister.sum);
	if (status)
		return status;
	/* Last, since their windows are counted on the way. */
	fputs("],\n \"causes\": [", out);
	for (size_t i = 0; i < causes.list.count; i++) {
		fputs(i ? ",\n  " : "\n  ", out);
		json_put(json_of_cause(selection, &causes.list.items[i], windows[i]), out);
	}
	fputs("]}\n", out);
	return 0;
}

const struct report_format json_format = {
	.name = "json",
	.extensions = ".json ",
	.help = "the summary and every kept window, for scripts",
	.write = json_write,
};
