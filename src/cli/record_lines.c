#include "cli/record_lines.h"

#include <sys/param.h>

#include "cli/record_summary.h"
#include "cli/user.h"
#include "os/clock.h"
#include "report/common/words.h"

#define LINES_PER_SECOND 3
/* After a quiet spell, a burst of up to so many is shown whole. */
#define MOST_AT_ONCE 12

void record_lines_init(struct record_lines *lines, const char *capture)
{
	if (isatty(STDERR_FILENO))
		*lines = (struct record_lines){
			.tail.path = xstrdup(capture),
			.style = {.colour = wants_colour(STDERR_FILENO)},
			.allowed = MOST_AT_ONCE,
		};
}

void record_lines_free(struct record_lines *lines)
{
	free(lines->tail.path);
}

/* A capture that cannot be read is the summary's to tell of, and the report's. */
static void show(struct record_lines *lines, bool is_final)
{
	const uint64_t now = now_ns();
	const uint64_t earned = MAX((now - lines->shown_at) / NS_PER_S, 1) * LINES_PER_SECOND;
	const struct tail_options options = {&lines->style, is_final,
					     MIN(lines->allowed + earned, MOST_AT_ONCE)};
	auto_with(tail_news_free) struct tail_news news = {0};
	struct error unreadable;

	lines->style.width = terminal_width(STDERR_FILENO);
	if (capture_tail_read(&lines->tail, &options, &news, &unreadable) || !news.count)
		return;
	lines->shown_at = now;
	lines->allowed = options.slowest - MIN(news.count, options.slowest);
	status_line_clear();
	fputs(news.lines, stderr);
	if (news.left_out)
		fprintf(stderr, "%*s... and %s more, of up to %s\n", LINE_INDENT, "",
			grouped(news.left_out).text,
			format_duration(news.slowest_left_out_ns).text);
}

void record_lines_show(struct record_lines *lines, const struct recorder_status *status)
{
	if (lines->tail.path && now_ns() - lines->shown_at >= NS_PER_S &&
	    status->counters.value[COUNTER_WINDOWS_KEPT] > lines->tail.kept)
		show(lines, false);
}

void record_lines_finish(struct record_lines *lines)
{
	if (lines->tail.path)
		show(lines, true);
}
