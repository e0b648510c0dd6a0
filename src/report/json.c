/* The summary and the kept windows, for scripts. */
#include <jansson.h>

#include "capture/names.h"
#include "report/formats.h"

#define JSON_VERSION 1

/* This escapes all that could steer a terminal. DEL stays, and is harmless. */
#define DUMP_FLAGS (JSON_ENSURE_ASCII | JSON_ENCODE_ANY)

static void put(json_t *value, FILE *out)
{
	auto_free char *text = json_dumps(value, DUMP_FLAGS);

	fputs(text, out);
	json_decref(value);
}

static void put_member(const char *name, json_t *value, FILE *out)
{
	fprintf(out, "\"%s\": ", name);
	put(value, out);
	fputs(",\n ", out);
}

static json_t *number(uint64_t value)
{
	return json_integer((json_int_t)value);
}

static json_t *times_json(const struct pg_times *times)
{
	return json_pack("{so so so so}", "running", number(times->running), "runnable",
			 number(times->runnable), "blocked", number(times->blocked), "unsampled",
			 number(times->unsampled));
}

static json_t *captures_json(const struct model *model)
{
	json_t *captures = json_array();

	vec_for_each(capture, &model->captures)
		json_array_append_new(captures,
				      json_pack("{ss ss so sb ss ss ss}", "path", capture->raw_path,
						"started", capture->started, "duration_ns",
						number(capture->duration_ns), "complete",
						capture->complete, "rule", capture->rule, "target",
						capture->target, "pacer", capture->pacer));
	return captures;
}

static json_t *windows_json(const struct counters *counters)
{
	const uint64_t *value = counters->value;

	return json_pack("{so so so so so so}", "seen", number(counters_windows_seen(counters)),
			 "kept", number(value[COUNTER_WINDOWS_KEPT]), "too_fast",
			 number(value[COUNTER_WINDOWS_TOO_FAST]), "over_limit",
			 number(value[COUNTER_WINDOWS_OVER_LIMIT]), "over_budget",
			 number(value[COUNTER_WINDOWS_OVER_BUDGET]), "lost",
			 number(value[COUNTER_WINDOWS_LOST]));
}

static json_t *durations_json(const struct histogram *histogram)
{
	return json_pack("{so so so so}", "p50", number(histogram_percentile(histogram, 0.5)),
			 "p99", number(histogram_percentile(histogram, 0.99)), "p999",
			 number(histogram_percentile(histogram, 0.999)), "max",
			 number(histogram->max_ns));
}

static json_t *total_times_json(const struct model *model)
{
	struct pg_times total = {0};
	bool timed = false;

	vec_for_each(capture, &model->captures)
		timed |= !model->kept_count && capture->scope == PG_SCOPE_THREAD;
	for (size_t i = 0; i < model->kept_count; i++) {
		const struct model_window *window = &model->windows.items[i];

		timed |= window->scope == PG_SCOPE_THREAD;
		model_add_times(&total, window);
	}
	return timed ? times_json(&total) : json_null();
}

static void put_samples(const struct model *model, FILE *out)
{
	uint64_t samples[MODEL_MAX_EVENTS] = {0};
	uint64_t weights[MODEL_MAX_EVENTS] = {0};
	json_t *events = json_array();
	uint64_t total = 0;

	vec_for_each(sample, &model->samples) {
		if (sample->window >= model->kept_count)
			continue;
		samples[sample->event]++;
		weights[sample->event] += sample->weight;
		total++;
	}
	for (size_t i = 0; i < model->events.count; i++) {
		const struct model_event *event = &model->events.items[i];

		if (!model->one_event || model->event == i)
			json_array_append_new(
				events,
				json_pack("{ss ss so so}", "name", event->name, "unit",
					  event->is_time ? "nanoseconds" : "count", "samples",
					  number(samples[i]), "weight", number(weights[i])));
	}
	put_member("samples", number(total), out);
	put_member("events", events, out);
}

static json_t *counters_json(const struct counters *counters)
{
	json_t *all = json_object();

	for (int i = 0; i < COUNTER_COUNT; i++)
		json_object_set_new(all, counter_info[i].name, number(counters->value[i]));
	return all;
}

static json_t *notices_json(const struct model *model)
{
	json_t *notices = json_array();

	vec_for_each(notice, &model->notices)
		json_array_append_new(notices, json_string(*notice));
	return notices;
}

static json_t *window_json(const struct model *model, const struct model_window *window)
{
	const struct model_thread *thread = &model->threads.items[window->thread];
	json_t *counts = json_object();

	span_for_each(count, &model->counts, window->counts)
		json_object_set_new(counts, model->count_names.items[count->name],
				    number(count->value));
	return json_pack(
		"{so sI so so ss ss? sI so ss sb so so}", "capture", number(window->capture), "id",
		(json_int_t)window->id, "pid", number(thread->pid), "tid", number(thread->tid),
		"comm", model->comms.items[thread->comm].raw, "label",
		window->label == MODEL_NONE ? NULL : model->labels.items[window->label].raw,
		"start_ns", (json_int_t)window->start, "duration_ns", number(window->duration_ns),
		"end", capture_end_name(window->end), "lost_samples", window->lost_samples,
		"time_ns",
		window->scope == PG_SCOPE_THREAD ? times_json(&window->times) : json_null(),
		"counts", counts);
}

/* Window by window, since a tree of a million of them would take gigabytes. */
int json_write(const struct model *model, const struct report_request *request, FILE *out,
	       struct error *error)
{
	const uint64_t *counter = model->counters.value;

	(void)request;
	(void)error;
	fputc('{', out);
	put_member("version", number(JSON_VERSION), out);
	put_member("captures", captures_json(model), out);
	put_member("windows", windows_json(&model->counters), out);
	put_member("stray_closes", number(counter[COUNTER_STRAY_CLOSES]), out);
	put_member("duration_ns", durations_json(&model->histogram), out);
	put_member("time_ns", total_times_json(model), out);
	put_samples(model, out);
	put_member("lost",
		   json_pack("{so so so}", "samples", number(counter[COUNTER_SAMPLES_LOST]),
			     "tracking", number(counter[COUNTER_TRACKING_LOST]), "waits",
			     number(counter[COUNTER_WAITS_LOST])),
		   out);
	put_member("counters", counters_json(&model->counters), out);
	put_member("notices", notices_json(model), out);
	fputs("\"kept\": [", out);
	for (size_t i = 0; i < model->kept_count && !ferror(out); i++) {
		fputs(i ? ",\n  " : "\n  ", out);
		put(window_json(model, &model->windows.items[i]), out);
	}
	fputs("]}\n", out);
	return 0;
}
