#include "report/text/before.h"

#include "base/text.h"
#include "report/common/before.h"
#include "report/common/words.h"
#include "report/load/rows.h"
#include "report/text/causes.h"

#define CAUSE_COLUMN 17
#define STRIP_COLUMNS 50
/* A cause with less than this part of the whole gets less detail, */
#define MAJOR_PART 10
/* and with less than this one no line. */
#define LEAST_PART 100

/* When each of the heaviest causes ran, within one window's history. */
struct strips {
	struct row_visitor rows;
	const struct causes *causes;
	bool ran[CAUSES_SHOWN][STRIP_COLUMNS];
};

static void mark_strip(struct row_visitor *visitor, const struct report_window *window,
		       const struct report_sample *sample)
{
	struct strips *strips = container_of(visitor, struct strips, rows);
	const struct selection *selection = strips->causes->selection;
	const struct share share = share_before(selection, window, sample);
	const uint32_t cause = cause_of_share(strips->causes, &share);
	const double length = (double)selection->captures.items[window->capture].before_ns;
	const double end = STRIP_COLUMNS * (1 - (double)(window->start - sample->time) / length);

	/* A sample stands for the period that it ends. */
	for (int cell = 0; cause < CAUSES_SHOWN && cell < STRIP_COLUMNS; cell++)
		strips->ran[cause][cell] |=
			cell <= end &&
			cell + 1 > end - STRIP_COLUMNS * (double)sample->weight / length;
}

static void print_strip(const struct screen *screen, const bool ran[STRIP_COLUMNS])
{
	auto_free char *from =
		xasprintf("-%s", format_duration(before_length(screen->selection)).text);

	fprintf(screen->out, "%*s  ", CAUSE_COLUMN - 2, from);
	screen_style(screen, state_style(STATE_RUNNING));
	for (int cell = 0; cell < STRIP_COLUMNS; cell++)
		fputc(ran[cell] ? '#' : '.', screen->out);
	screen_style(screen, STYLE_PLAIN);
	fputs(" opens\n", screen->out);
}

static void print_threads(const struct screen *screen, const struct tally *threads)
{
	const uint32_t comm = (uint32_t)tally_top(threads).key;
	auto_free char *name = text_fit(screen->selection->comms.items[comm].text, 32);

	screen_wrap(screen, 0, CAUSE_COLUMN + 2, "%*son thread %s%s", CAUSE_COLUMN, "", name,
		    threads->entries.count > 1 ? " and others" : "");
}

static bool has_several_names(const struct selection *selection)
{
	vec_for_each(share, &selection->before.sums)
		if (share->thread.comm != selection->before.sums.items[0].thread.comm)
			return true;
	return false;
}

static void print_amount(const struct screen *screen, uint64_t ns, uint64_t total)
{
	fprintf(screen->out, "%6s %8s  ", percentage(ns, total).text, format_duration(ns).text);
}

static void print_list(const struct screen *screen, const struct strips *strips)
{
	const struct causes *causes = strips->causes;
	const bool names_threads = has_several_names(screen->selection);
	uint64_t rest = causes->total;

	for (size_t i = 0; i < causes->list.count && i < CAUSES_SHOWN; i++) {
		const struct cause *cause = &causes->list.items[i];

		if (i && cause->weight < causes->total / LEAST_PART)
			break;
		rest -= cause->weight;
		print_amount(screen, cause->weight, causes->total);
		print_cause(screen, CAUSE_COLUMN, causes, cause,
			    cause->weight >= causes->total / MAJOR_PART ? DETAIL_CALLEES
									: DETAIL_CALLERS);
		if (names_threads)
			print_threads(screen, &cause->chain.items[0].threads);
		if (screen->selection->one_window)
			print_strip(screen, strips->ran[i]);
	}
	if (rest <= causes->total / LEAST_PART)
		return;
	print_amount(screen, rest, causes->total);
	fputs("elsewhere\n", screen->out);
}

static void print_gaps(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_before *before = &selection->before;
	const uint64_t young = before->partial > before->lost ? before->partial - before->lost : 0;
	const char *start = "the recording had only just begun or resumed";

	if (selection->one_window && before->partial)
		screen_wrap(screen, 0, 2, "  Only %s of that time was sampled: %s.",
			    format_duration(selection->windows.items[0].before_ns).text,
			    before->lost ? "samples were lost" : start);
	if (selection->one_window)
		return;
	if (young)
		screen_wrap(screen, 0, 2, "  For %s window%s the history is shorter: %s.",
			    grouped(young).text, plural(young), start);
	if (before->lost)
		screen_wrap(screen, 0, 2, "  For %s window%s some of it was lost.",
			    grouped(before->lost).text, plural(before->lost));
}

static void print_title(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_before *before = &selection->before;
	auto_free char *whose = selection->one_window || before->windows == 1
					? xstrdup("it")
					: xasprintf("%s windows", grouped(before->windows).text);

	screen_heading(screen, BEFORE_FRAME " What the target ran in the %s before %s opened",
		       format_duration(before_length(selection)).text, whose);
	if (before->samples)
		screen_wrap(screen, 0, 2, "  %s of CPU time (%s sample%s)%s",
			    format_duration(before->time_ns).text, grouped(before->samples).text,
			    plural(before->samples),
			    before->windows > 1 ? "; where histories overlap, it counts once" : "");
	else
		screen_wrap(screen, 0, 2, "  No sample found any of its threads on a CPU.");
}

int print_before(const struct screen *screen, struct error *error)
{
	const struct selection *selection = screen->selection;

	if (!selection->before.windows)
		return 0;

	auto_with(causes_free) struct causes causes = causes_before(selection);
	struct strips strips = {.rows.before = mark_strip, .causes = &causes};
	const int status =
		selection->one_window ? selection_scan(selection, &strips.rows, error) : 0;

	if (status)
		return status;
	print_title(screen);
	print_gaps(screen);
	print_list(screen, &strips);
	return 0;
}
