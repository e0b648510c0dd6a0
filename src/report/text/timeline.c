#include "report/text/timeline.h"

#include <string.h>

#include "report/common/cause_words.h"
#include "report/common/steps.h"
#include "report/common/words.h"
#include "report/text/causes.h"

#define STRIP_COLUMNS 76
#define ROW_COLUMN 19
/* With the headings above them, these fill a screen of 24. */
#define MOST_LINES 13
/* Each try at a shorter story doubles the part of the window that a step needs to get a row. */
#define FINEST_PART 200
/* Before steps of this part are given up, the callers are. */
#define COARSE_PART 16
/* Of brief steps that take turns, the causes with this part of their time are told. */
#define TURN_PART 10
#define TURNS_SHOWN 3

struct story {
	const struct report_window *window;
	struct window_steps steps;
	struct causes causes;
};

/* Steps that follow one another. */
struct timeline_row {
	size_t first;
	size_t end;
	uint32_t cause; /* NO_INDEX: several take turns */
};

struct timeline_rows {
	VEC(struct timeline_row) list;
};

static void print_strip(const struct screen *screen, const struct story *story)
{
	static const char marks[STATE_COUNT] = {'#', '~', '_', '?'};
	const double scale = STRIP_COLUMNS / (double)story->window->duration_ns;
	double cells[STRIP_COLUMNS][STATE_COUNT] = {0};

	vec_for_each(step, &story->steps.list) {
		const double from = (double)step->from * scale;
		const double to = (double)step->to * scale;

		for (int cell = (int)from; cell < STRIP_COLUMNS && cell < to; cell++)
			cells[cell][step->share.state] +=
				(to < cell + 1 ? to : cell + 1) - (from > cell ? from : cell);
	}
	fputs("  ", screen->out);
	for (int cell = 0; cell < STRIP_COLUMNS; cell++) {
		enum thread_state most = STATE_RUNNING;

		for (enum thread_state state = 0; state < STATE_COUNT; state++)
			if (cells[cell][state] > cells[cell][most])
				most = state;
		screen_style(screen, state_style(most));
		fputc(marks[most], screen->out);
		screen_style(screen, STYLE_PLAIN);
	}
	fputc('\n', screen->out);
}

static uint32_t cause_at(const struct story *story, size_t step)
{
	return cause_of_share(&story->causes, &story->steps.list.items[step].share);
}

static struct tally causes_in(const struct story *story, struct timeline_row row)
{
	struct tally times = {0};

	for (size_t step = row.first; step < row.end; step++)
		tally_add(&times, cause_at(story, step),
			  story->steps.list.items[step].share.weight);
	return times;
}

/* The steps from FIRST on that have its cause. Sets *TIME to theirs. */
static struct timeline_row row_from(const struct story *story, size_t first, uint64_t *time)
{
	const struct window_step *steps = story->steps.list.items;
	struct timeline_row row = {first, first + 1, cause_at(story, first)};

	while (row.end < story->steps.list.count && cause_at(story, row.end) == row.cause &&
	       steps[row.end].from == steps[row.end - 1].to)
		row.end++;
	*time = steps[row.end - 1].to - steps[first].from;
	return row;
}

static void add_row(struct timeline_rows *rows, const struct story *story, struct timeline_row row)
{
	const size_t count = rows->list.count;

	/* Between a wide window's waits, its thread ran. */
	if (count && rows->list.items[count - 1].cause == row.cause &&
	    story->window->scope == PG_SCOPE_THREAD)
		rows->list.items[count - 1].end = row.end;
	else
		vec_push(&rows->list, row);
}

static void add_brief_steps(struct timeline_rows *rows, const struct story *story,
			    struct timeline_row row, uint64_t least)
{
	auto_tally struct tally times = causes_in(story, row);
	const struct tally_entry top = tally_top(&times);

	if (top.weight >= times.total - times.total / TURN_PART)
		row.cause = top.key;
	if (times.total >= least)
		add_row(rows, story, row);
}

/* A cause that lasts for LEAST gets a row, and so do briefer ones that take that long together. */
static struct timeline_rows lay_out(const struct story *story, uint64_t least)
{
	struct timeline_rows rows = {0};
	struct timeline_row brief = {.cause = NO_INDEX};

	while (brief.end < story->steps.list.count) {
		uint64_t time;
		const struct timeline_row row = row_from(story, brief.end, &time);

		if (time >= least) {
			add_brief_steps(&rows, story, brief, least);
			add_row(&rows, story, row);
			brief.first = row.end;
		}
		brief.end = row.end;
	}
	add_brief_steps(&rows, story, brief, rows.list.count ? least : 1);
	return rows;
}

/* One try at the story. */
struct telling {
	struct screen screen;
	const struct story *story;
	enum cause_detail most;
	bool *told;	  /* by cause */
	char *last_title; /* of the window's own thread */
};

/* A cause is told in full the first time. A wait that goes on has only its new chain told. */
static void tell(struct telling *telling, uint32_t index)
{
	const struct causes *causes = &telling->story->causes;
	const struct cause *cause = &causes->list.items[index];
	const bool in_full = !telling->told[index] && cause->weight >= causes->total / TURN_PART;
	const enum cause_detail detail = in_full ? telling->most : DETAIL_CHAIN;
	auto_free char *before = telling->last_title;

	telling->last_title = cause_sentence(causes, cause, 0);
	telling->told[index] = true;
	if (before && !strcmp(before, telling->last_title) && cause->chain.count > 1)
		print_chain(&telling->screen, ROW_COLUMN, causes, cause, detail);
	else
		print_cause(&telling->screen, ROW_COLUMN, causes, cause, detail);
}

static void tell_turns(struct telling *telling, struct timeline_row row)
{
	auto_tally struct tally times = causes_in(telling->story, row);

	tally_sort(&times);
	fprintf(telling->screen.out, "%zu causes by turns, of which:\n", times.entries.count);
	for (size_t i = 0; i < times.entries.count && i < TURNS_SHOWN; i++) {
		const struct tally_entry *entry = &times.entries.items[i];

		if (i > 1 && entry->weight < times.total / TURN_PART)
			break;
		fprintf(telling->screen.out, "%*s  ", ROW_COLUMN - 2,
			percentage(entry->weight, times.total).text);
		tell(telling, entry->key);
	}
}

static char *tell_story(const struct screen *screen, const struct story *story, uint64_t least,
			enum cause_detail most)
{
	struct timeline_rows rows = lay_out(story, least);
	auto_free bool *told = xcalloc(story->causes.list.count, sizeof(*told));
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	struct telling telling = {
		{screen->selection, out, screen->colour}, story, most, told, NULL};

	if (!out)
		abort();
	vec_for_each(row, &rows.list) {
		const uint64_t from = story->steps.list.items[row->first].from;

		fprintf(out, "%8s %8s  ", format_duration(from).text,
			format_duration(story->steps.list.items[row->end - 1].to - from).text);
		if (row->cause == NO_INDEX)
			tell_turns(&telling, *row);
		else
			tell(&telling, row->cause);
	}
	fclose(out);
	free(telling.last_title);
	vec_free(&rows.list);
	return text;
}

static size_t lines_in(const char *text)
{
	size_t lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

/* The fullest telling that fits. */
static void print_rows(const struct screen *screen, const struct story *story)
{
	const uint64_t duration_ns = story->window->duration_ns;
	enum cause_detail most = DETAIL_CALLEES;
	uint64_t least = duration_ns / FINEST_PART + 1;

	for (;;) {
		auto_free char *text = tell_story(screen, story, least, most);

		if (lines_in(text) <= MOST_LINES || least > duration_ns) {
			fputs(text, screen->out);
			return;
		}
		if (2 * least > duration_ns / COARSE_PART && most > DETAIL_CHAIN)
			most--;
		else
			least *= 2;
	}
}

static uint32_t dividing_event(const struct selection *selection,
			       const struct report_window *window)
{
	const uint32_t clock = selection->captures.items[window->capture].clock;

	if (selection->event != NO_INDEX)
		return selection->event;
	if (clock == NO_INDEX && window->samples.count)
		return selection->samples.items[window->samples.first].event;
	return clock;
}

void print_timeline(const struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct report_window *window = selection->windows.items;
	struct story story = {window,
			      steps_of(selection, window, dividing_event(selection, window)),
			      .causes.selection = selection};

	vec_for_each(step, &story.steps.list)
		causes_add(&story.causes, &step->share);
	causes_settle(&story.causes);
	if (story.steps.list.count && window->scope == PG_SCOPE_THREAD) {
		screen_heading(screen, "Timeline (# running, ~ runnable, _ blocked, ? unsampled)");
		print_strip(screen, &story);
	} else if (story.steps.list.count) {
		screen_heading(screen, "When its own thread waited");
	}
	if (story.steps.list.count) {
		fprintf(screen->out, "%8s %8s\n", "AT", "FOR");
		print_rows(screen, &story);
	}
	if (story.steps.summed_waits)
		screen_wrap(screen, 0, 2, "  Among these lie %s brief waits, of %s in all.",
			    grouped(story.steps.summed_waits).text,
			    format_duration(story.steps.summed_ns).text);
	causes_free(&story.causes);
	steps_free(&story.steps);
}
