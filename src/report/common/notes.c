#include "report/common/notes.h"

#include <stdarg.h>
#include <string.h>

#include "report/common/words.h"

#define CUT_PERCENT_TO_WARN 1
#define NEARLY_LARGEST_COPY 60000

static char *why_none_seen(const struct model *model)
{
	const struct trigger_side opening = side_of(model, MODEL_NONE, true);
	const char *others = opening.several ? " and the other opening triggers" : "";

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

static char *why_none_kept(const struct model *model)
{
	const uint64_t *counter = model->counters.value;

	if (counter[COUNTER_WINDOWS_KEPT])
		return xstrdup("The kept windows were deleted, or not asked for.");
	if (counter[COUNTER_WINDOWS_LOST])
		return xstrdup("Windows were lost to a full ring, table or disk.");
	if (counter[COUNTER_WINDOWS_OVER_BUDGET])
		return xstrdup("Windows were shed to stay within --budget. "
			       "Raise it, or choose a rarer trigger.");
	if (counter[COUNTER_WINDOWS_OVER_LIMIT])
		return xstrdup("Every slow window came past --limit or --max-windows.");
	if (!only_rule(model))
		return xstrdup("Every window was faster than its rule's --slower-than.");

	const struct histogram *histogram = &only_rule(model)->histogram;

	if (!histogram_count(histogram))
		return xstrdup("Every window was abandoned before it was as old as --slower-than.");
	return xasprintf("Every window was faster than --slower-than %s: the slowest took %s. "
			 "Record for longer, or lower it; 1 window in 100 took %s or more.",
			 format_duration(model->captures.items[0].slower_than_ns).text,
			 format_duration(histogram->max_ns).text,
			 format_duration(histogram_percentile(histogram, 0.99)).text);
}

bool is_unwritten(const struct model *model)
{
	vec_for_each(capture, &model->captures)
		if (!capture->is_unwritten)
			return false;
	return model->captures.count && !model->totals.kept;
}

char *why_empty(const struct model *model)
{
	if (model->totals.kept || is_unwritten(model))
		return NULL;
	return counters_windows_seen(&model->counters) ? why_none_kept(model)
						       : why_none_seen(model);
}

char *why_no_samples(const struct model *model)
{
	const struct model_totals *totals = &model->totals;
	const uint64_t excluded = totals->samples - totals->merged_samples;
	const uint64_t elsewhere = excluded + totals->baseline_samples;
	const char *event = model->one_event ? model->events.items[model->event].name : NULL;

	if (model->one_window)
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
	return xasprintf("the %s sample%s fell only in windows that the profile leaves out: %s.",
			 grouped(elsewhere).text, plural(elsewhere),
			 !excluded		    ? "those of --baseline"
			 : totals->baseline_samples ? "abandoned, still open, or of --baseline"
						    : "abandoned or still open");
}

void note(struct notes *notes, enum gravity gravity, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vec_push(&notes->list, (struct note){.text = xvasprintf(format, args), .gravity = gravity});
	va_end(args);
}

static void note_incomplete(struct notes *notes, const struct model *model)
{
	const struct model_capture *first = NULL;
	size_t count = 0;

	vec_for_each(capture, &model->captures) {
		first = first || capture->complete ? first : capture;
		count += !capture->complete;
	}
	if (count > 1)
		note(notes, NOTE_WARNING,
		     "%zu captures are incomplete: "
		     "still being written, or their recorder was killed.",
		     count);
	else if (first && first->is_unwritten)
		note(notes, NOTE_WARNING,
		     "%s is incomplete: its recording has only just begun, or it was copied "
		     "without its -wal file. Keep that beside it, or copy it once the recording "
		     "has ended.",
		     first->path);
	else if (first)
		note(notes, NOTE_WARNING,
		     "%s is incomplete: it is still being written, or its recorder was killed or "
		     "out of disk. It covers the first %s; keep its -wal file beside it.",
		     first->path, format_duration(first->duration_ns).text);
}

static void note_losses(struct notes *notes, const struct model *model)
{
	const uint64_t *counter = model->counters.value;
	const uint64_t marked = model->totals.kept_with_losses;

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
		return stack_bytes < NEARLY_LARGEST_COPY ? "They are larger than the copy: take "
							   "more with --stacks auto,65000."
							 : "They are larger than a copy can be: "
							   "build with -fno-omit-frame-pointer.";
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

static void note_cut_stacks(struct notes *notes, const struct model *model)
{
	const struct model_totals *totals = &model->totals;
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
				   model->captures.items[totals->cut_capture].stack_bytes));
}

static void note_no_samples(struct notes *notes, const struct model *model)
{
	const struct model_totals *totals = &model->totals;
	const bool sampled_elsewhere = totals->samples || totals->baseline_samples;

	if (!totals->kept || totals->merged_samples)
		return;
	if (!totals->merged || sampled_elsewhere ||
	    (totals->merged_running_ns && !totals->merged_waits)) {
		auto_free char *reason = why_no_samples(model);

		note(notes, totals->merged ? NOTE_REMARK : NOTE_WARNING, "%s", reason);
	}
}

struct notes notes_of(const struct model *model)
{
	struct notes notes = {0};

	if (!is_unwritten(model))
		note_cautions(&notes, model);
	note_incomplete(&notes, model);
	note_losses(&notes, model);
	note_cut_stacks(&notes, model);
	note_no_samples(&notes, model);
	return notes;
}

void notes_free(struct notes *notes)
{
	vec_for_each(entry, &notes->list)
		free(entry->text);
	vec_free(&notes->list);
}
