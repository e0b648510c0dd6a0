#include "report/html/summary.h"

#include <string.h>
#include <sys/param.h>

#include "os/clock.h"
#include "base/text.h"
#include "report/common/cause_words.h"
#include "report/common/notes.h"
#include "report/common/words.h"

#define CHAIN_COLUMNS 72

json_t *times_json(const struct pg_times *times)
{
	return json_pack("[IIII]", times->running, times->runnable, times->blocked,
			 times->unsampled);
}

json_t *percentiles_json(const struct histogram *histogram)
{
	return json_pack("{sI sI sI sI}", "p50", histogram_percentile(histogram, 0.5), "p99",
			 histogram_percentile(histogram, 0.99), "p999",
			 histogram_percentile(histogram, 0.999), "max", histogram->max_ns);
}

/* A double holds nanoseconds exactly for 104 days, so the page counts from this second. */
static uint64_t origin_of(const struct selection *selection)
{
	return earliest_capture(selection)->started_realtime / NS_PER_S * NS_PER_S;
}

/* The part of CAPTURE within the report's range, from ORIGIN. */
static json_t *span_json(const struct report_capture *capture, const struct report_range *range,
			 uint64_t origin)
{
	const uint64_t started = times_of_day_in(capture).from;
	const uint64_t ended = times_of_day_in(capture).to;
	const bool is_cut = range->to && range->clock == CLOCK_REALTIME;
	const uint64_t from = is_cut ? MIN(MAX(range->from, started), ended) : started;
	const uint64_t to = is_cut ? MAX(MIN(range->to, ended), from) : ended;

	return json_pack("[II]", from - origin, to - origin);
}

static json_t *zone_json(uint64_t realtime)
{
	const time_t seconds = (time_t)(realtime / NS_PER_S);
	struct tm local = {0};

	localtime_r(&seconds, &local);
	return json_pack("{ss sI}", "name", format_zone(realtime).text, "ahead",
			 (json_int_t)local.tm_gmtoff * NS_PER_S);
}

/* The index of the first capture that shares CAPTURE's history. */
static json_int_t recording_of(const struct selection *selection,
			       const struct report_capture *capture)
{
	const struct report_capture *first =
		selection->with_before ? selection->captures.items : capture;

	while (first->before_started != capture->before_started ||
	       strcmp(first->host, capture->host) != 0)
		first++;
	return first - selection->captures.items;
}

static json_t *triggers_json(const struct report_capture *capture)
{
	json_t *triggers = json_array();

	vec_for_each(trigger, &capture->triggers)
		json_array_append_new(triggers,
				      json_pack("{ss sb sI sI}", "text", trigger->text, "opens",
						trigger->opens, "hits", trigger->hits, "matches",
						trigger->matches));
	return triggers;
}

static json_t *capture_json(const struct selection *selection, const struct report_capture *capture,
			    uint64_t origin)
{
	json_t *object =
		json_pack("{ss ss ss ss ss ss ss ss so}", "path", capture->path, "tag",
			  capture->tag.text, "rule", capture->command, "target", capture->target,
			  "pacer", capture->pacer, "host", capture->host, "kernel", capture->kernel,
			  "version", capture->version, "triggers", triggers_json(capture));

	json_object_update_new(object,
			       json_pack("{sI sI so so sI sI sI sI}", "started",
					 capture->started_realtime - origin, "duration",
					 capture->duration_ns, "span",
					 span_json(capture, &selection->filter.range, origin),
					 "zone", zone_json(capture->started_realtime), "after",
					 capture->after_ns, "before", capture->before_ns,
					 "recording", recording_of(selection, capture), "clock",
					 index_or_none(capture->clock)));
	return object;
}

/* Adds an empty array to OBJECT, which owns it. */
static json_t *add_list(json_t *object, const char *key)
{
	json_object_set_new(object, key, json_array());
	return json_object_get(object, key);
}

static void add_totals(json_t *summary, const struct selection *selection)
{
	const struct report_rule *rule = selection->rules.items;
	const struct histogram *histogram = &rule->histogram;
	auto_free char *excluded = exclusions_in_words(rule);
	auto_free char *listeners = listeners_in_words(selection, false);
	const uint64_t origin = origin_of(selection);
	json_t *list = add_list(summary, "captures");

	vec_for_each(capture, &selection->captures)
		json_array_append_new(list, capture_json(selection, capture, origin));
	json_object_set_new(summary, "origin", json_integer((json_int_t)(origin / NS_PER_S)));
	list = add_list(summary, "counters");
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		json_array_append_new(list,
				      json_pack("[ssI]", counter_info[i].name, counter_info[i].help,
						selection->counters.value[i]));
	list = add_list(summary, "histogram");
	for (unsigned int i = 0; i < PG_BUCKETS; i++)
		if (histogram->buckets[i])
			json_array_append_new(list, json_pack("[iI]", i, histogram->buckets[i]));
	json_object_set_new(summary, "percentiles", percentiles_json(histogram));
	json_object_set_new(summary, "recorded", json_integer((json_int_t)rule->duration_ns));
	json_object_set_new(summary, "title", json_string(rule_title(rule)));
	json_object_set_new(summary, "seenWhat",
			    json_pack("s+", rule->of_requests ? "requests" : "windows", listeners));
	json_object_set_new(summary, "leftOut", json_string(excluded ?: ""));
	json_object_set_new(summary, "blind", json_integer((json_int_t)blind_time(rule)));
}

static void add_note(json_t *list, enum note_severity severity, const char *text)
{
	json_array_append_new(list, json_pack("{sb ss++}", "isWarning", severity != NOTE_REMARK,
					      "text", note_lead(severity), " ", text));
}

static void add_notes(json_t *summary, const struct selection *selection)
{
	struct selection alone = *selection;

	/* The page shows one rule at a time, so each tells of the files that were skipped. */
	alone.is_first = true;

	auto_with(notes_free) struct notes notes = notes_of(&alone);
	auto_free char *reason = why_empty(selection);
	json_t *list = add_list(summary, "notes");

	vec_for_each(note, &notes.list)
		add_note(list, note->severity, note->text);
	vec_for_each(notice, &selection->notices)
		if (!is_caution(*notice))
			add_note(list, NOTE_REMARK, *notice);
	json_object_set_new(summary, "whyEmpty", json_string(reason ?: ""));
}

static json_t *activity_json(const struct causes *causes, const struct cause *cause, size_t depth)
{
	auto_free char *sentence = cause_sentence(causes, cause, depth);
	auto_free char *callers = cause_callers(causes, cause, depth, CHAIN_COLUMNS);
	const char *cgroup = limiting_cgroup(causes->selection, &cause->chain.items[depth].link);

	return json_pack("{ss ss+++}", "sentence", sentence, "where", callers ? "< " : "",
			 callers ?: "", cgroup ? " cgroup " : "", cgroup ?: "");
}

static json_t *cause_json(const struct causes *causes, const struct cause *cause)
{
	const struct activity *own = cause->chain.items;
	json_t *frames = json_array();
	json_t *chain = json_array();

	for (uint32_t i = 0; own->site.focus != NO_INDEX && i <= own->site.focus; i++)
		json_array_append_new(frames, json_integer(own->site.functions.items[i]));
	for (size_t depth = 0; depth < cause->chain.count; depth++)
		json_array_append_new(chain, activity_json(causes, cause, depth));
	return json_pack("{si ss sf so so}", "state", cause->state, "reason",
			 reason_name(own->link.reason), "share",
			 (double)cause->weight / (double)causes->total, "chain", chain, "frames",
			 frames);
}

static void add_causes(json_t *summary, const struct causes *causes)
{
	json_t *list = add_list(summary, "causes");

	for (size_t i = 0; i < causes->list.count && i < PAGE_CAUSES; i++)
		json_array_append_new(list, cause_json(causes, &causes->list.items[i]));
}

static void add_names(json_t *summary, const struct selection *selection)
{
	json_t *list = add_list(summary, "countNames");

	vec_for_each(name, &selection->count_names)
		json_array_append_new(list, json_string(*name));
	list = add_list(summary, "events");
	vec_for_each(event, &selection->events)
		json_array_append_new(
			list, json_pack("{ss sb}", "name", event->name, "isTime", event->is_time));
	list = add_list(summary, "quotas");
	vec_for_each(quota, &selection->quotas) {
		auto_free char *words = quota_in_words(quota);

		json_array_append_new(list, json_string(words));
	}
	json_object_set_new(summary, "whyNoCount", json_string(UNKNOWN_COUNT_REASON));
}

/* What the report was asked for, so that the page can give the command for a part of it. */
static void add_request(json_t *summary, const struct report_request *request,
			const struct selection *selection)
{
	const struct report_filter *filter = &selection->filter;
	const struct report_range *range = &filter->range;
	auto_free char *when = range->to && range->clock == CLOCK_REALTIME
				       ? range_in_words(range->from, range->to)
				       : xstrdup("");
	auto_free char *which = filters_in_words(selection);
	auto_free char *words = xasprintf("%s%s%s", when, *when && *which ? ", " : "", which);
	auto_free char *label = text_escape(filter->label ?: "", NULL);
	auto_free char *rule = text_escape(filter->rule ?: "", NULL);
	json_t *paths = json_array();

	for (size_t i = 0; i < request->path_count; i++) {
		auto_free char *path = text_escape(request->paths[i], NULL);

		json_array_append_new(paths, json_string(path));
	}
	json_object_set_new(summary, "request",
			    json_pack("{ss so ss ss sI sb sb sb}", "words", words, "paths", paths,
				      "rule", rule, "label", label, "slowerThan",
				      filter->slower_than_ns, "oneEvent", selection->one_event,
				      "oneWindow", selection->one_window, "withBefore",
				      selection->with_before));
}

json_t *html_summary(const struct report_request *request, const struct causes *causes)
{
	const struct selection *selection = causes->selection;
	json_t *summary =
		json_pack("{sb sI sI sI}", "isUnwritten", is_unwritten(selection), "seen",
			  counters_windows_seen(&selection->counters), "kept",
			  selection->totals.kept, "event", index_or_none(selection->event));

	add_request(summary, request, selection);
	add_totals(summary, selection);
	add_notes(summary, selection);
	add_causes(summary, causes);
	add_names(summary, selection);
	return summary;
}
