#include "report/html/summary.h"

#include "report/common/cause_words.h"
#include "report/common/notes.h"
#include "report/common/words.h"

#define CHAIN_COLUMNS 72

static json_t *capture_json(const struct report_capture *capture)
{
	json_t *triggers = json_array();

	vec_for_each(trigger, &capture->triggers)
		json_array_append_new(triggers,
				      json_pack("{ss sb sI sI}", "text", trigger->text, "opens",
						trigger->opens, "hits", trigger->hits, "matches",
						trigger->matches));
	return json_pack("{ss ss ss ss ss ss ss ss sI sI sI so}", "path", capture->path, "rule",
			 capture->command, "target", capture->target, "pacer", capture->pacer,
			 "host", capture->host, "kernel", capture->kernel, "version",
			 capture->version, "started", capture->started, "duration",
			 capture->duration_ns, "after", capture->after_ns, "clock",
			 index_or_none(capture->clock), "triggers", triggers);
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
	json_t *list = add_list(summary, "captures");

	vec_for_each(capture, &selection->captures)
		json_array_append_new(list, capture_json(capture));
	list = add_list(summary, "counters");
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		json_array_append_new(list,
				      json_pack("[ssI]", counter_info[i].name, counter_info[i].help,
						selection->counters.value[i]));
	list = add_list(summary, "histogram");
	for (unsigned int i = 0; i < PG_BUCKETS; i++)
		if (histogram->buckets[i])
			json_array_append_new(list, json_pack("[III]", histogram_low(i),
							      histogram_low(i + 1),
							      histogram->buckets[i]));
	json_object_set_new(summary, "percentiles",
			    json_pack("{sI sI sI sI}", "p50", histogram_percentile(histogram, 0.5),
				      "p99", histogram_percentile(histogram, 0.99), "p999",
				      histogram_percentile(histogram, 0.999), "max",
				      histogram->max_ns));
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
	auto_with(notes_free) struct notes notes = notes_of(selection);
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

json_t *html_summary(const struct causes *causes)
{
	const struct selection *selection = causes->selection;
	json_t *summary = json_pack("{sb sI sI sb sb}", "isUnwritten", is_unwritten(selection),
				    "seen", counters_windows_seen(&selection->counters), "event",
				    index_or_none(selection->event), "oneEvent",
				    selection->one_event, "oneWindow", selection->one_window);

	add_totals(summary, selection);
	add_notes(summary, selection);
	add_causes(summary, causes);
	add_names(summary, selection);
	return summary;
}
