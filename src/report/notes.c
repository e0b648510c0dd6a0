#include "report/notes.h"

#include <stdarg.h>
#include <string.h>

#include "report/words.h"

#define CUT_PERCENT_TO_WARN 1

/* The hits of the triggers on one side, and one of them to name. */
struct side {
	uint64_t hits;
	uint64_t matches;
	const char *text;
	bool several;
};

static struct side side_of(const struct model *model, bool opens)
{
	struct side side = {0};

	vec_for_each(capture, &model->captures) {
		vec_for_each(trigger, &capture->triggers) {
			if (trigger->opens != opens)
				continue;
			side.hits += trigger->hits;
			side.matches += trigger->matches;
			side.several |= side.text && strcmp(side.text, trigger->text);
			side.text = side.text ?: trigger->text;
		}
	}
	return side;
}

static char *why_none_seen(const struct model *model)
{
	const struct side opening = side_of(model, true);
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
	return xasprintf("Every window was faster than --slower-than %s: the slowest took %s. "
			 "Record for longer, or lower it; 1 window in 100 took %s or more.",
			 format_duration(model->captures.items[0].slower_than_ns).text,
			 format_duration(model->histogram.max_ns).text,
			 format_duration(histogram_percentile(&model->histogram, 0.99)).text);
}

char *why_empty(const struct model *model)
{
	return counters_windows_seen(&model->counters) ? why_none_kept(model)
						       : why_none_seen(model);
}

enum gravity {
	REMARK,
	WARNING,
};

__attribute__((format(printf, 3, 4))) static void note(struct notes *notes, enum gravity gravity,
						       const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vec_push(&notes->list, (struct note){xvasprintf(format, args), gravity == WARNING});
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
		note(notes, WARNING,
		     "%zu captures are incomplete: "
		     "still being written, or their recorder was killed.",
		     count);
	else if (first)
		note(notes, WARNING,
		     "%s is incomplete: it is still being written, or its recorder was killed or "
		     "out of disk. It covers the first %s; keep its -wal file beside it.",
		     first->path, format_duration(first->duration_ns).text);
}

static void note_losses(struct notes *notes, const struct model *model)
{
	const uint64_t *counter = model->counters.value;
	size_t marked = 0;

	for (int i = 0; i < COUNTER_COUNT; i++)
		if (counter_info[i].is_loss && counter[i])
			note(notes, WARNING, "%s: %s.", counter_info[i].help,
			     grouped(counter[i]).text);
	for (size_t i = 0; i < model->kept_count; i++)
		marked += model->windows.items[i].lost_samples;
	if (marked)
		note(notes, WARNING,
		     "%s kept window%s lost samples. "
		     "A lower -F, or smaller --stacks, fills the rings less.",
		     grouped(marked).text, plural(marked));
	if (counter[COUNTER_STRAY_CLOSES])
		note(notes, REMARK, "%s: %s.", counter_info[COUNTER_STRAY_CLOSES].help,
		     grouped(counter[COUNTER_STRAY_CLOSES]).text);
}

static void note_cut_stacks(struct notes *notes, const struct model *model)
{
	const struct model_capture *culprit = NULL;
	uint64_t stacks = 0;
	uint64_t cut = 0;

	for (size_t i = 0; i < model->kept_count; i++) {
		const struct model_window *window = &model->windows.items[i];
		const uint64_t before = cut;

		stacks += window->samples.count;
		span_for_each(sample, &model->samples, window->samples)
			cut += model->stacks.items[sample->stack].cut;
		span_for_each(wait, &model->waits, window->waits) {
			stacks += wait->stack != MODEL_NONE;
			cut += wait->stack != MODEL_NONE && model->stacks.items[wait->stack].cut;
		}
		if (cut > before)
			culprit = &model->captures.items[window->capture];
	}
	if (!culprit || cut * 100 < stacks * CUT_PERCENT_TO_WARN)
		return;

	const char *remedy =
		!culprit->stack_bytes ? "Without --stacks fp, perfgate also unwinds code that has "
					"no frame pointers."
		: culprit->stack_bytes < 60000
			? "If they are deep, copy more of them with --stacks auto,65000."
			: "They are deeper than a copy can be, "
			  "or pass through code without unwind tables.";

	note(notes, WARNING, "%s of the stacks are cut short of their outermost frame. %s",
	     percentage(cut, stacks).text, remedy);
}

static void note_unanswered(struct notes *notes, const struct model *model)
{
	const struct side closing = side_of(model, false);
	uint64_t running = 0;

	if (closing.text && !closing.matches && side_of(model, true).matches)
		note(notes, WARNING, "the closing trigger %s never %s, so no window closed.",
		     closing.text, closing.hits ? "met its condition" : "fired");
	vec_for_each(window, &model->windows)
		running += window->scope == PG_SCOPE_THREAD ? window->times.running
							    : window->duration_ns;
	if (running && !model->samples.count && !model->waits.count)
		note(notes, REMARK,
		     "no sample fell inside a kept window. "
		     "Record more of them, or sample faster with -F or -c.");
}

struct notes notes_of(const struct model *model)
{
	struct notes notes = {0};

	note_incomplete(&notes, model);
	note_losses(&notes, model);
	note_cut_stacks(&notes, model);
	note_unanswered(&notes, model);
	return notes;
}

void notes_free(struct notes *notes)
{
	vec_for_each(entry, &notes->list)
		free(entry->text);
	vec_free(&notes->list);
}
