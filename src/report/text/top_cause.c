#include "report/text/top_cause.h"

#include "report/common/cause_words.h"
#include "report/common/notes.h"
#include "report/common/words.h"
#include "report/load/load.h"
#include "report/text/screen.h"

#define TOP_CAUSE_ROWS 50000

/* A line for each thread, and the callers of the last. */
static char *chain_in_words(const struct causes *causes, const struct cause *cause)
{
	char *text = cause_sentence(causes, cause, 0);
	auto_free char *callers =
		cause_callers(causes, cause, cause->chain.count - 1, SCREEN_COLUMNS - 4);

	for (size_t depth = 1; depth < cause->chain.count; depth++) {
		auto_free char *sentence = cause_sentence(causes, cause, depth);
		auto_free char *before = text;

		text = xasprintf("%s\n  %s", before, sentence);
	}

	auto_free char *sentences = text;

	return xasprintf("%s%s%s", sentences, callers ? "\n  < " : "", callers ?: "");
}

static char *top_cause_in_words(const struct selection *selection)
{
	auto_with(causes_free) struct causes causes = causes_of_profile(selection);
	const uint64_t kept = selection->counters.value[COUNTER_WINDOWS_KEPT];
	const struct cause *top = NULL;

	vec_for_each(cause, &causes.list)
		if (!top && cause->chain.items[0].link.reason != REASON_UNSAMPLED &&
		    cause->weight >= causes.total / 100)
			top = cause;
	if (!selection->totals.kept)
		return xstrdup("none, since no window was kept");
	if (!top && selection->totals.merged_samples)
		return xstrdup("none stands out; nearly all of the time was unsampled");
	if (!top) {
		auto_free char *reason = why_no_samples(selection);

		return xasprintf("none: %s", reason);
	}

	auto_free char *chain = chain_in_words(&causes, top);
	auto_free char *part =
		kept > selection->totals.kept
			? xasprintf(" in the last %s windows", grouped(selection->totals.kept).text)
			: xstrdup("");

	return xasprintf("%s of %s%s: %s", percentage(top->weight, causes.total).text,
			 selection->event == NO_INDEX
				 ? "the time"
				 : selection->events.items[selection->event].name,
			 part, chain);
}

int report_top_cause(const char *path, char **text, struct error *error)
{
	const struct report_request request = {
		.paths = &path, .path_count = 1, .latest_rows = TOP_CAUSE_ROWS};
	struct allowance allowance = {0};
	auto_with(selection_free) struct selection selection;
	const int status = selection_load(&request, &allowance, &selection, error);

	*text = NULL;
	if (status)
		return status;

	auto_with(notes_free) struct notes notes = notes_of(&selection);

	for (uint32_t event = selection.events.count;
	     selection.captures.items[0].clock == NO_INDEX && event-- > 0;)
		if (selection.events.items[event].samples)
			selection.event = event;
	if (selection.totals.kept)
		*text = top_cause_in_words(&selection);
	vec_for_each(note, &notes.list) {
		if (note->severity != NOTE_CAUTION || note->record_says_it)
			continue;

		auto_free char *before = *text ?: top_cause_in_words(&selection);

		*text = xasprintf("%s\n  %s %s", before, note_lead(note->severity), note->text);
	}
	return 0;
}
