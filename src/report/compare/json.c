#include "report/compare/json.h"

#include "base/text.h"

static json_t *change_json(const struct change *change)
{
	auto_free char *label = change->raw_label ? text_utf8(change->raw_label) : NULL;
	auto_free char *text =
		xasprintf("%s%s%s", change->title, change->root ? ", " : "", change->root ?: "");

	return json_pack("{ss? so sI sI si ss ss?}", "label", label, "cause",
			 change->cause == NO_INDEX ? json_null() : json_integer(change->cause),
			 "before_ns", (json_int_t)change->before_ns, "after_ns",
			 (json_int_t)change->after_ns, "rule", (int)change->rule, "text", text,
			 "evidence", change->evidence);
}

json_t *changes_json(const struct report *report)
{
	if (!report->comparisons)
		return json_null();

	json_t *changes = json_array();

	vec_for_each(change, &report->comparisons->changes)
		json_array_append_new(changes, change_json(change));
	return changes;
}

static json_t *earlier_rule_json(const struct compared_rule *pair)
{
	const struct histogram *histogram = &pair->before->rules.items[pair->before_rule].histogram;

	return json_pack("{si sI s{sI sI sI sI}}", "rule", (int)pair->rule, "timed",
			 (json_int_t)histogram_count(histogram), "duration_ns", "p50",
			 (json_int_t)histogram_percentile(histogram, 0.5), "p99",
			 (json_int_t)histogram_percentile(histogram, 0.99), "p999",
			 (json_int_t)histogram_percentile(histogram, 0.999), "max",
			 (json_int_t)histogram->max_ns);
}

json_t *compared_json(const struct report *report)
{
	const struct report_comparison *comparison = report->comparisons;

	if (!comparison)
		return json_null();

	json_t *captures = json_array();
	json_t *rules = json_array();
	json_t *notes = json_array();

	vec_for_each(capture, &report->base->selections->captures)
		json_array_append_new(captures, json_string(capture->raw_path));
	vec_for_each(pair, &comparison->rules)
		json_array_append_new(rules, earlier_rule_json(pair));
	vec_for_each(note, &comparison->notes)
		json_array_append_new(notes, json_string(*note));
	return json_pack("{ss so so so}", "with", comparison->against, "captures", captures,
			 "rules", rules, "notes", notes);
}
