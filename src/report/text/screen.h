/* What the sections of the text report share: an 80-column page, and their entry points. */
#pragma once

#include "report/common/causes.h"
#include "report/common/words.h"

#define SCREEN_COLUMNS 80

struct screen {
	const struct model *model;
	const struct model_rule *rule; /* its only one */
	FILE *out;
	bool colour;
};

/* The first are those of enum state. */
enum ink {
	INK_STRONG = STATE_COUNT,
	INK_WARNING,
	INK_PLAIN,
};

static inline enum ink state_ink(enum state state)
{
	return (enum ink)state;
}

void screen_ink(const struct screen *screen, enum ink ink);
/* After a blank line. */
void screen_heading(const struct screen *screen, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Goes on from COLUMN, wraps to lines indented by INDENT, and ends the last. */
void screen_wrap(const struct screen *screen, size_t column, size_t indent, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
/* TEXT, cut or padded to COLUMNS. */
void screen_cell(const struct screen *screen, const char *text, size_t columns);

static inline uint64_t time_in_state(const struct pg_times *times, enum state state)
{
	const uint64_t by_state[STATE_COUNT] = {times->running, times->runnable, times->blocked,
						times->unsampled};

	return by_state[state];
}

/* text_causes.c */
void print_causes(const struct screen *screen);
void print_baseline(const struct screen *screen);
/* A cause's callers, on about LINES lines. */
void print_chains(const struct screen *screen, const struct cause *cause,
		  const struct causes *peers, size_t indent, size_t lines);
/* text_windows.c */
void print_windows(const struct screen *screen);
int print_labels(const struct screen *screen, struct error *error);
void print_window_heading(const struct screen *screen);
/* text_timeline.c */
void print_timeline(const struct screen *screen);
