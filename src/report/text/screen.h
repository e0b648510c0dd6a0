/* A page of 80 columns for a terminal: wrapping, headings and colour. */
#pragma once

#include "report/common/shares.h"

#define SCREEN_COLUMNS 80

struct screen {
	const struct selection *selection; /* in a report: of one rule */
	FILE *out;
	bool colour;
};

/* The first are those of enum thread_state. */
enum screen_style {
	STYLE_STRONG = STATE_COUNT,
	STYLE_WARNING,
	STYLE_PLAIN,
};

static inline enum screen_style state_style(enum thread_state state)
{
	return (enum screen_style)state;
}

void screen_style(const struct screen *screen, enum screen_style style);
/* After a blank line. */
void screen_heading(const struct screen *screen, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/* Goes on from COLUMN, wraps to lines indented by INDENT, and ends the last. */
void screen_wrap(const struct screen *screen, size_t column, size_t indent, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
/* TEXT, cut or padded to COLUMNS. */
void screen_cell(const struct screen *screen, const char *text, size_t columns);
