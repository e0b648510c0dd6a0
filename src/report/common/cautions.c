/* What says that a rule may not be measuring what its user thinks. */
#include <string.h>

#include "model/notice.h"
#include "report/common/notes.h"
#include "report/common/shares.h"
#include "report/common/words.h"

#define PROBE_PERCENT_TO_TELL 5
/* Fewer could be chance. */
#define LEAST_PROBE_SAMPLES 5

#define PAIRING_ADVICE                                                                             \
	"Try two probes that one thread passes in turn, --during func:NAME on the function that "  \
	"does the work, or --on with --for."

static void note_strays(struct notes *notes, const struct model *model, uint32_t index,
			const char *lead)
{
	const struct model_rule *rule = &model->rules.items[index];
	const struct trigger_side opening = side_of(model, index, true);
	const uint64_t strays = rule->counters.value[COUNTER_STRAY_CLOSES];
	const uint64_t seen = counters_windows_seen(&rule->counters);

	note(notes, NOTE_CAUTION,
	     "%sthe rule does not pair: %s of its %s closes found no open window. "
	     "%s " PAIRING_ADVICE,
	     lead, grouped(strays).text, grouped(strays + rule->closed).text,
	     opening.text && !opening.hits ? "Its opening trigger never fired."
	     : rule->closed > seen / 2
		     ? "The closing trigger also fires for other work, and may end windows early."
		     : "A close only ends a window that its own thread opened.");
}

static const char *advice_on_abandoned(const struct model_rule *rule)
{
	if (blind_time(rule))
		return "Each time that --budget takes the probes off, it abandons the open "
		       "windows.";
	if (strstr(rule->triggers, "--off "))
		return "If opens nest, add --nest; if a close is skipped on some paths, give an "
		       "--off for each.";
	return "Those calls left by a jump or an exception, or returned where there was no probe: "
	       "try a rule on their caller.";
}

static void note_unclosed(struct notes *notes, const struct model *model, uint32_t index,
			  const char *lead)
{
	const struct model_rule *rule = &model->rules.items[index];
	const struct trigger_side closing = side_of(model, index, false);
	const uint64_t seen = counters_windows_seen(&rule->counters);
	const struct trigger_side opening = side_of(model, index, true);
	const bool never_closed = closing.text && !closing.matches && opening.matches;

	if (never_closed && !strcmp(closing.text, opening.text))
		note(notes, NOTE_CAUTION, "%s%s opened windows, but closed none.", lead,
		     closing.text);
	else if (never_closed)
		note(notes, NOTE_CAUTION, "%sthe closing trigger %s never %s, so no window closed.",
		     lead, closing.text, closing.hits ? "met its condition" : "fired");
	else if (rule->abandoned > 1 && rule->abandoned > seen / 2)
		note(notes, NOTE_CAUTION,
		     "%s%s of %s windows were abandoned, with no close seen, so the figures cover "
		     "only the rest. %s",
		     lead, grouped(rule->abandoned).text, grouped(seen).text,
		     advice_on_abandoned(rule));
	if (never_closed)
		notes->list.items[notes->list.count - 1].record_says_it = true;
}

static void note_pairing(struct notes *notes, const struct model *model, uint32_t index)
{
	auto_free char *lead = model->rules.count == 1
				       ? xstrdup("")
				       : xasprintf("%s: ", rule_title(&model->rules.items[index]));

	if (model->rules.items[index].unpaired)
		note_strays(notes, model, index, lead);
	else
		note_unclosed(notes, model, index, lead);
}

static void note_hangs(struct notes *notes, const struct model *model)
{
	const struct model_totals *totals = &model->totals;
	const struct model_rule *rule = only_rule(model);

	if (totals->hangs)
		note(notes, NOTE_CAUTION,
		     "window %ld%s may be a hang: it never closed, and was mostly blocked for "
		     "%s%s.",
		     totals->longest_hang, totals->hangs > 1 ? ", among others," : "",
		     format_duration(totals->longest_hang_ns).text,
		     !rule	    ? ""
		     : rule->closed ? ", far longer than any that closed"
				    : ". No window closed at all");
}

static void note_probe_cost(struct notes *notes, const struct model *model)
{
	uint64_t samples = 0;
	uint64_t whole = 0;

	vec_for_each(sum, &model->sums) {
		if (sum->share.baseline || !sum->wall_ns)
			continue;
		whole += sum->wall_ns;
		samples += sum->share.reason == REASON_PROBE ? sum->share.count : 0;
	}

	const uint64_t probe_ns = time_for_reason(model, REASON_PROBE);

	if (samples >= LEAST_PROBE_SAMPLES && probe_ns >= whole / 100 * PROBE_PERCENT_TO_TELL)
		note(notes, NOTE_CAUTION,
		     "perfgate's own probes took %s of the time in kept windows, about %s of each, "
		     "and the durations include that. A rule on something longer, such as a "
		     "caller, "
		     "pays less.",
		     percentage(probe_ns, whole).text,
		     format_duration(probe_ns / (model->totals.merged ?: 1)).text);
}

void note_cautions(struct notes *notes, const struct model *model)
{
	vec_for_each(notice, &model->notices)
		if (is_caution(*notice))
			vec_push(&notes->list,
				 (struct note){xstrdup(*notice + strlen(NOTICE_CAUTION)),
					       NOTE_CAUTION, true});
	for (uint32_t rule = 0; rule < model->rules.count; rule++)
		note_pairing(notes, model, rule);
	note_hangs(notes, model);
	note_probe_cost(notes, model);
}
