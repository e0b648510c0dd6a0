#include "report/common/notes.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "os/clock.h"
#include "report/common/before.h"
#include "report/common/shares.h"
#include "report/common/words.h"

#define CUT_PERCENT_TO_WARN 1
#define NEARLY_LARGEST_COPY 60000
#define PROBE_PERCENT_TO_TELL 5
/* Fewer could be chance. */
#define LEAST_PROBE_SAMPLES 5

#define MOST_NAMED 10
/* Slices are about this long, unless a rule has very many labels. */
#define USUAL_SLICE_NS NS_PER_S

#define PAIRING_ADVICE                                                                             \
	"Try two probes that one thread passes in turn, --during func:NAME on the function that "  \
	"does the work, or --on with --for."

static char *why_none_seen(const struct selection *selection)
{
	const struct trigger_side opening = side_of(selection, NO_INDEX, true);
	const char *others = opening.several ? " and the other opening triggers" : "";

	if (is_of_requests(selection) && selection->unpaired.count)
		return xstrdup(
			"None of the target's traffic could be paired as requests and replies.");
	if (is_of_requests(selection) && (!opening.hits || opening.matches))
		return xstrdup("The target answered no request on a TCP or unix socket that it "
			       "accepted. Check that it is the right process and had clients, or "
			       "time other work with --during loop or --during func:NAME.");
	if (!opening.text)
		return xstrdup("Nothing opened the gate. A manual rule waits for 'perfgate ctl "
			       "RULE open', and a --bpf rule for its programs.");
	if (!opening.hits)
		return xasprintf("%s%s never fired in the target. Check that the target ran this "
				 "code while it was recorded, and that it is the right process or "
				 "cgroup; a function may have been inlined.",
				 opening.text, others);
	if (!opening.matches)
		return xasprintf("%s%s fired %s time%s, but the condition was never met. Loosen "
				 "it, or check its fields with 'perfgate list'.",
				 opening.text, others, grouped(opening.hits).text,
				 plural(opening.hits));
	return xasprintf("%s%s fired %s time%s, but no window had ended by the last commit.",
			 opening.text, others, grouped(opening.matches).text,
			 plural(opening.matches));
}

static char *why_none_kept(const struct selection *selection)
{
	const uint64_t *counter = selection->counters.value;

	if (counter[COUNTER_WINDOWS_KEPT])
		return xstrdup("The kept windows were deleted, or not asked for.");
	if (counter[COUNTER_WINDOWS_LOST])
		return xstrdup("Windows were lost to a full ring, table or disk.");
	if (counter[COUNTER_WINDOWS_OVER_BUDGET])
		return xstrdup("Windows were shed to stay within --budget. "
			       "Raise it, or choose a rarer trigger.");
	if (counter[COUNTER_WINDOWS_OVER_LIMIT])
		return xstrdup("Every slow window came past --limit or --max-windows.");
	if (!only_rule(selection))
		return xstrdup("Every window was faster than its rule's --slower-than.");

	const struct histogram *histogram = &only_rule(selection)->histogram;

	if (!histogram_count(histogram))
		return xstrdup("Every window was abandoned before it was as old as --slower-than.");
	if (selection->captures.items[0].auto_threshold)
		return xasprintf("No window stood out: the slowest took %s. Record for longer, or "
				 "give --slower-than; 1 window in 100 took %s or more.",
				 format_duration(histogram->max_ns).text,
				 format_duration(histogram_percentile(histogram, 0.99)).text);
	return xasprintf("Every window was faster than --slower-than %s: the slowest took %s. "
			 "Record for longer, or lower it; 1 window in 100 took %s or more.",
			 format_duration(selection->captures.items[0].slower_than_ns).text,
			 format_duration(histogram->max_ns).text,
			 format_duration(histogram_percentile(histogram, 0.99)).text);
}

bool is_unwritten(const struct selection *selection)
{
	vec_for_each(capture, &selection->captures)
		if (!capture->is_unwritten)
			return false;
	return selection->captures.count && !selection->totals.kept &&
	       !(selection->omissions && selection->omissions->uncovered);
}

/* NULL if the filter is not to blame. */
static char *why_none_chosen(const struct selection *selection)
{
	const struct report_filter *filter = &selection->filter;
	const char *when = filter->range.to ? " in this range" : "";
	auto_free char *label = text_escape(filter->label ?: "", NULL);
	bool has_labels = false;

	vec_for_each(capture, &selection->captures)
		has_labels |= capture->counts_labels || !capture->has_slices;
	if (filter->label && !counters_windows_seen(&selection->counters))
		return xasprintf("No window%s has a label like '%s'. %s", when, label,
				 has_labels
					 ? "The pattern must match all of a label, as '*items*' "
					   "does; without --label, the report lists them."
					 : "The captures count no labels: give the rule --label.");
	if (!counters_windows_seen(&selection->counters))
		return filter->range.to ? xstrdup("No window ended in the part of this range that "
						  "was recorded.")
					: NULL;
	if (!filter->slower_than_ns && !selection->precision.hides_outcomes)
		return NULL;

	auto_free char *filters = filters_in_words(selection);

	return xasprintf("Of the windows that the rule kept, none is%s%s%s.", when,
			 *filters ? " " : "", filters);
}

char *why_empty(const struct selection *selection)
{
	if (selection->omissions && selection->omissions->uncovered)
		return xstrdup(selection->omissions->uncovered);
	if (selection->totals.kept || is_unwritten(selection))
		return NULL;
	return why_none_chosen(selection)
		       ?: counters_windows_seen(&selection->counters) ? why_none_kept(selection)
								      : why_none_seen(selection);
}

char *why_no_samples(const struct selection *selection)
{
	const struct report_totals *totals = &selection->totals;
	const uint64_t excluded = totals->samples - totals->merged_samples;
	const uint64_t elsewhere = excluded + totals->baseline_samples;
	const char *event =
		selection->one_event ? selection->events.items[selection->event].name : NULL;

	if (selection->one_window)
		return xasprintf("no sample%s%s fell inside this window.", event ? " of " : "",
				 event ?: "");
	if (!totals->merged)
		return xasprintf(
			"every kept window was abandoned or is still open, so none is in the "
			"profile; --window ID shows one, with its samples.");
	if (!elsewhere)
		return xasprintf("no sample%s%s fell inside a kept window. "
				 "Record more of them, or sample faster with -F or -c.",
				 event ? " of " : "", event ?: "");

	const char *which = "abandoned or still open";

	if (!excluded)
		which = "those of --baseline";
	else if (totals->baseline_samples)
		which = "abandoned, still open, or of --baseline";
	return xasprintf("the %s sample%s fell only in windows that the profile leaves out: %s.",
			 grouped(elsewhere).text, plural(elsewhere), which);
}

__attribute__((format(printf, 3, 4))) static void
note(struct notes *notes, enum note_severity severity, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vec_push(&notes->list,
		 (struct note){.text = xvasprintf(format, args), .severity = severity});
	va_end(args);
}

static void note_strays(struct notes *notes, const struct selection *selection, uint32_t index,
			const char *lead)
{
	const struct report_rule *rule = &selection->rules.items[index];
	const struct trigger_side opening = side_of(selection, index, true);
	const uint64_t strays = rule->stray_closes;
	const uint64_t seen = counters_windows_seen(&rule->counters);
	const char *why = "A close only ends a window that its own thread opened.";

	if (opening.text && !opening.hits)
		why = "Its opening trigger never fired.";
	else if (rule->closed > seen / 2)
		why = "The closing trigger also fires for other work, and may end windows early.";
	note(notes, NOTE_CAUTION,
	     "%sthe rule does not pair: %s of its %s closes found no open window. "
	     "%s " PAIRING_ADVICE,
	     lead, grouped(strays).text, grouped(strays + rule->closed).text, why);
}

static const char *advice_on_abandoned(const struct report_rule *rule)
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

static void note_unclosed(struct notes *notes, const struct selection *selection, uint32_t index,
			  const char *lead)
{
	const struct report_rule *rule = &selection->rules.items[index];
	const struct trigger_side closing = side_of(selection, index, false);
	const uint64_t seen = counters_windows_seen(&rule->counters);
	const struct trigger_side opening = side_of(selection, index, true);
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

static void note_pairing(struct notes *notes, const struct selection *selection, uint32_t index)
{
	auto_free char *lead =
		selection->rules.count == 1
			? xstrdup("")
			: xasprintf("%s: ", rule_title(&selection->rules.items[index]));

	if (selection->rules.items[index].unpaired)
		note_strays(notes, selection, index, lead);
	else
		note_unclosed(notes, selection, index, lead);
}

static void note_hangs(struct notes *notes, const struct selection *selection)
{
	const struct report_totals *totals = &selection->totals;
	const struct report_rule *rule = only_rule(selection);
	const char *comparison = "";

	if (rule)
		comparison = rule->closed ? ", far longer than any that closed"
					  : ". No window closed at all";
	if (totals->hangs)
		note(notes, NOTE_CAUTION,
		     "window %s%s may be a hang: it never closed, and was mostly blocked for "
		     "%s%s.",
		     totals->longest_hang.text, totals->hangs > 1 ? ", among others," : "",
		     format_duration(totals->longest_hang_ns).text, comparison);
}

static void note_probe_cost(struct notes *notes, const struct selection *selection)
{
	uint64_t samples = 0;
	uint64_t whole = 0;

	vec_for_each(sum, &selection->sums) {
		if (!in_profile(&sum->share) || !sum->wall_ns)
			continue;
		whole += sum->wall_ns;
		samples += sum->share.tag == TAG_PROBE ? sum->share.count : 0;
	}

	const uint64_t probe_ns = time_with_tag(selection, TAG_PROBE);

	if (samples >= LEAST_PROBE_SAMPLES && probe_ns >= whole / 100 * PROBE_PERCENT_TO_TELL)
		note(notes, NOTE_CAUTION,
		     "perfgate's own probes took %s of the time in kept windows, about %s of each, "
		     "and the durations include that. A rule on something longer, such as a "
		     "caller, pays less.",
		     percentage(probe_ns, whole).text,
		     format_duration(probe_ns / (selection->totals.merged ?: 1)).text);
}

/* What says that a rule may not be measuring what its user thinks. */
static void note_cautions(struct notes *notes, const struct selection *selection)
{
	vec_for_each(notice, &selection->notices)
		if (is_caution(*notice))
			vec_push(&notes->list,
				 (struct note){xstrdup(*notice + strlen(NOTICE_CAUTION)),
					       NOTE_CAUTION, true});
	for (uint32_t rule = 0; rule < selection->rules.count; rule++)
		note_pairing(notes, selection, rule);
	note_hangs(notes, selection);
	note_probe_cost(notes, selection);
}

static void note_traffic(struct notes *notes, const struct selection *selection)
{
	auto_free char *inferred = listeners_in_words(selection, true);

	vec_for_each(unpaired, &selection->unpaired)
		note(notes, NOTE_WARNING, "%s connection%s could not be paired: %s.",
		     grouped(unpaired->connections).text, plural(unpaired->connections),
		     unpaired->advice);
	if (*inferred)
		note(notes, NOTE_REMARK,
		     "requests%s are inferred from reads and writes that alternate, since they are "
		     "encrypted or of an unknown protocol.",
		     inferred);
}

static void note_incomplete(struct notes *notes, const struct selection *selection)
{
	const struct report_capture *first = NULL;
	size_t count = 0;

	vec_for_each(capture, &selection->captures) {
		const bool is_cut = !capture->complete && !capture->is_live;

		first = first || !is_cut ? first : capture;
		count += is_cut;
	}
	if (count > 1)
		note(notes, NOTE_WARNING,
		     "%zu captures are incomplete, such as %s: their recorder was killed or out of "
		     "disk, or they were copied while it wrote them.",
		     count, first->path);
	else if (first && first->is_unwritten)
		note(notes, NOTE_WARNING,
		     "%s is incomplete: its recorder was killed at the start, or it was copied "
		     "without its -wal file. Keep that beside it, or copy it once the recording "
		     "has ended.",
		     first->path);
	else if (first)
		note(notes, NOTE_WARNING,
		     "%s is incomplete: its recorder was killed or out of disk, or it was copied "
		     "while it was written. It covers the first %s; keep its -wal file beside it.",
		     first->path, length_in_words(first->duration_ns).text);
	else if (is_unwritten(selection))
		note(notes, NOTE_REMARK,
		     "the recording has only just begun; try again in a second.");
}

static void note_absent_rules(struct notes *notes, const struct string_list *rules)
{
	auto_free char *names = xstrdup("");

	for (size_t i = 0; i < MIN(rules->all.count, MOST_NAMED); i++) {
		auto_free char *before = names;

		names = xasprintf("%s%s%s", before, i ? ", " : "", rules->all.items[i]);
	}
	if (rules->all.count)
		note(notes, NOTE_REMARK, "%zu rule%s no capture of this range: %s%s.",
		     rules->all.count, rules->all.count == 1 ? " has" : "s have", names,
		     rules->all.count > MOST_NAMED ? " and others" : "");
}

static void add_omissions(struct notes *notes, const struct report_omissions *omissions)
{
	size_t unreadable = 0;
	size_t deleted = 0;

	vec_for_each(file, &omissions->skipped) {
		if (file->was_deleted)
			deleted++;
		else if (++unreadable <= MOST_NAMED)
			note(notes, NOTE_WARNING, "skipped a file: %s.", file->reason);
	}
	if (unreadable > MOST_NAMED)
		note(notes, NOTE_WARNING, "skipped %zu more; '--format json' names them all.",
		     unreadable - MOST_NAMED);
	if (deleted)
		note(notes, NOTE_REMARK, "left out %zu capture%s that had just been deleted.",
		     deleted, plural(deleted));
	note_absent_rules(notes, &omissions->absent_rules);
	if (omissions->deleted_late)
		note(notes, NOTE_WARNING,
		     "the totals include %zu capture%s that had been deleted by the time that "
		     "windows "
		     "and labels were listed.",
		     omissions->deleted_late, plural(omissions->deleted_late));
}

struct notes notes_of_omissions(const struct report_omissions *omissions)
{
	struct notes notes = {0};

	add_omissions(&notes, omissions);
	return notes;
}

static void note_copies(struct notes *notes, const struct selection *selection)
{
	struct map by_tag = {0};

	vec_for_each(capture, &selection->captures) {
		const uint64_t key = hash_text(0, capture->tag.text);
		const struct report_capture *twin = map_get(&by_tag, key);

		if (twin && twin->started_realtime == capture->started_realtime) {
			note(notes, NOTE_WARNING,
			     "%s and %s are copies of one capture, so its windows count twice.",
			     twin->path, capture->path);
			break;
		}
		map_put(&by_tag, key, capture);
	}
	map_free(&by_tag);
}

static void note_older_captures(struct notes *notes, uint32_t count, const char *by,
				const char *cover)
{
	if (count)
		note(notes, NOTE_CAUTION,
		     "an older perfgate wrote %u of the captures, and did not count windows by %s: "
		     "the number seen and the percentiles cover %s. Only the kept windows follow "
		     "the filter.",
		     count, by, cover);
}

/* Where the counts cannot follow the filter as the kept windows do. */
static void note_precision(struct notes *notes, const struct selection *selection)
{
	const struct count_precision *precision = &selection->precision;

	note_older_captures(notes, precision->of_whole_capture, "time",
			    "the whole capture, not just the range");
	note_older_captures(notes, precision->of_every_label, "label",
			    "the whole capture, whatever the label");
	if (precision->by_literals)
		note(notes, NOTE_CAUTION,
		     "--label chose %s kept window%s by literals. Statements are counted by their "
		     "shape, so the number seen and the percentiles lack those that were not kept.",
		     grouped(precision->by_literals).text, plural(precision->by_literals));
	if (precision->missed)
		note(notes, NOTE_WARNING, "windows of any label that were shed or lost: %s.",
		     grouped(precision->missed).text);
	if (precision->of_unknown_label)
		note(notes, NOTE_REMARK,
		     "%s window%s had no label, or one too rare to be counted; unless kept, they "
		     "are "
		     "left out.",
		     grouped(precision->of_unknown_label).text,
		     plural(precision->of_unknown_label));
	if (precision->label_edge_ns > MAX(precision->edge_ns, USUAL_SLICE_NS))
		note(notes, NOTE_REMARK,
		     "each label's windows that were not kept are counted to within %s of the "
		     "range's ends.",
		     format_duration(precision->label_edge_ns).text);
}

static void note_filter(struct notes *notes, const struct selection *selection)
{
	const uint64_t asked_ns = selection->filter.slower_than_ns;
	uint64_t threshold_ns = 0;
	uint64_t longest_ns = 0;

	vec_for_each(capture, &selection->captures)
		threshold_ns = MAX(threshold_ns, capture->slower_than_ns);
	vec_for_each(rule, &selection->rules)
		longest_ns = MAX(longest_ns, rule->histogram.max_ns);
	if (asked_ns && asked_ns < threshold_ns)
		note(notes, NOTE_REMARK,
		     "the rule's own threshold was as high as %s, and faster windows were not "
		     "kept.",
		     format_duration(threshold_ns).text);
	if (selection->overrun_ns > longest_ns)
		note(notes, NOTE_REMARK,
		     "window %s took %s, and was still open at the end of the range. A window "
		     "counts "
		     "where it ended: give a later --until to include it.",
		     selection->overrun.text, format_duration(selection->overrun_ns).text);
}

static void note_losses(struct notes *notes, const struct selection *selection)
{
	const uint64_t *counter = selection->counters.value;
	const uint64_t marked = selection->totals.kept_with_losses;

	for (int i = 0; i < COUNTER_COUNT; i++)
		if (counter_info[i].is_loss && counter[i])
			note(notes, NOTE_WARNING, "%s: %s.", counter_info[i].help,
			     grouped(counter[i]).text);
	if (marked)
		note(notes, NOTE_WARNING, "%s kept window%s lost samples.", grouped(marked).text,
		     plural(marked));
	if (counter[COUNTER_STRAY_CLOSES])
		note(notes, NOTE_REMARK, "%s: %s.", counter_info[COUNTER_STRAY_CLOSES].help,
		     grouped(counter[COUNTER_STRAY_CLOSES]).text);
}

static const char *advice_on_cut(enum cut_cause cause, uint32_t stack_bytes)
{
	if (!stack_bytes && (cause == CUT_NONE || cause == CUT_CHAIN))
		return "Without --stacks fp, perfgate also unwinds code that has no frame "
		       "pointers.";
	switch (cause) {
	case CUT_COPY:
		return stack_bytes < NEARLY_LARGEST_COPY
			       ? "They are larger than the copy: take "
				 "more with --stacks auto,65000."
			       : "They are larger than a copy can be: "
				 "build with -fno-omit-frame-pointer, or if they have frame "
				 "pointers, raise kernel.perf_event_max_stack.";
	case CUT_JAVA:
		return stack_bytes < NEARLY_LARGEST_COPY
			       ? advice_on_cut(CUT_COPY, stack_bytes)
			       : "They are larger than a copy can be: start Java with "
				 "-XX:+PreserveFramePointer.";
	case CUT_RUNTIME:
		return "They end in generated code that was freed, or whose process had gone, "
		       "before perfgate could read it; or that was caught between two frames.";
	case CUT_MEMORY:
		return "They go on in memory that was not copied, such as the stack that a signal "
		       "interrupted: build with -fno-omit-frame-pointer.";
	case CUT_CHAIN:
		return "Only their frame pointers could be followed: build with "
		       "-fno-omit-frame-pointer.";
	case CUT_JIT:
		return "They end in generated code that keeps no frame pointers: turn those on in "
		       "the runtime, as with Java's -XX:+PreserveFramePointer.";
	case CUT_FILE:
		return "They end in code whose file was changed or gone before perfgate could read "
		       "it.";
	case CUT_CODE:
		return "They end in code whose callers neither an unwind table nor its "
		       "instructions reveal: build it with -fasynchronous-unwind-tables.";
	case CUT_DEPTH:
		return "They have more frames than a stack may have.";
	default:
		return "They are larger than the copy, or pass through code that could not be "
		       "unwound.";
	}
}

static void note_cut_stacks(struct notes *notes, const struct selection *selection)
{
	const struct report_totals *totals = &selection->totals;
	enum cut_cause commonest = CUT_NONE;
	uint64_t cut = 0;

	for (size_t cause = 0; cause < ARRAY_SIZE(totals->cut_stacks); cause++) {
		cut += totals->cut_stacks[cause];
		if (totals->cut_stacks[cause] > totals->cut_stacks[commonest])
			commonest = cause;
	}
	if (cut && cut * 100 >= totals->stacks * CUT_PERCENT_TO_WARN)
		note(notes, NOTE_WARNING,
		     "%s of the stacks are cut short of their outermost frame. %s",
		     percentage(cut, totals->stacks).text,
		     advice_on_cut(commonest,
				   selection->captures.items[totals->cut_capture].stack_bytes));
}

static void note_no_samples(struct notes *notes, const struct selection *selection)
{
	const struct report_totals *totals = &selection->totals;
	const bool sampled_elsewhere = totals->samples || totals->baseline_samples;

	if (!totals->kept || totals->merged_samples)
		return;
	if (!totals->merged || sampled_elsewhere ||
	    (totals->merged_running_ns && !totals->merged_waits)) {
		auto_free char *reason = why_no_samples(selection);

		note(notes, totals->merged ? NOTE_REMARK : NOTE_WARNING, "%s", reason);
	}
}

static void note_before(struct notes *notes, const struct selection *selection)
{
	auto_free char *warning = before_warning(selection);
	auto_free char *hint = before_hint(selection);

	if (warning)
		note(notes, NOTE_WARNING, "%s", warning);
	if (hint)
		note(notes, NOTE_REMARK, "%s", hint);
}

struct notes notes_of(const struct selection *selection)
{
	struct notes notes = {0};

	if (selection->is_first)
		add_omissions(&notes, selection->omissions);
	if (selection->omissions && selection->omissions->uncovered)
		return notes;
	if (!is_unwritten(selection))
		note_cautions(&notes, selection);
	if (!selection->one_window) {
		note_precision(&notes, selection);
		note_filter(&notes, selection);
	}
	note_copies(&notes, selection);
	note_incomplete(&notes, selection);
	note_traffic(&notes, selection);
	note_losses(&notes, selection);
	note_cut_stacks(&notes, selection);
	note_no_samples(&notes, selection);
	note_before(&notes, selection);
	return notes;
}

void notes_free(struct notes *notes)
{
	vec_for_each(entry, &notes->list)
		free(entry->text);
	vec_free(&notes->list);
}
