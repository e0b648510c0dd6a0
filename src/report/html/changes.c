#include "report/html/changes.h"

#include "report/html/summary.h"

/* The comparison orders its causes otherwise than the page may, but they hold the same shares. */
static uint32_t cause_on_page(const struct report_comparison *comparison,
			      const struct change *change, const struct causes *causes)
{
	auto_tally struct tally found = {0};

	if (change->cause == NO_INDEX)
		return NO_INDEX;
	for (struct share_walk walk = {.selection = causes->selection, .on_path = true};
	     shares_next(&walk);)
		if (cause_of_share(&comparison->causes, &walk.share) == change->cause)
			tally_add(&found, cause_of_share(causes, &walk.share), walk.share.weight);
	return found.total && tally_top(&found).key < PAGE_CAUSES ? tally_top(&found).key
								  : NO_INDEX;
}

json_t *html_comparison(const struct report_comparison *comparison, const struct causes *causes)
{
	json_t *changes = json_array();
	json_t *notes = json_array();
	json_t *percentiles = json_null();

	vec_for_each(change, &comparison->changes)
		json_array_append_new(
			changes,
			json_pack("{sb sI ss ss ss sI sI}", "isOfLabel", change->raw_label != NULL,
				  "cause", index_or_none(cause_on_page(comparison, change, causes)),
				  "title", change->title, "root", change->root ?: "", "evidence",
				  change->evidence ?: "", "before", change->before_ns, "after",
				  change->after_ns));
	vec_for_each(note, &comparison->notes)
		json_array_append_new(notes, json_string(*note));
	if (comparison->rules.count) {
		const struct compared_rule *rule = comparison->rules.items;

		percentiles =
			percentiles_json(&rule->before->rules.items[rule->before_rule].histogram);
	}
	return json_pack("{ss so so so}", "against", comparison->against, "percentiles",
			 percentiles, "changes", changes, "notes", notes);
}
