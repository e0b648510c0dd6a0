#include "report/text/screen.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

/* Enough for the longest label, with every byte escaped. */
#define MAX_WORD_COLUMNS 1024

void screen_style(const struct screen *screen, enum screen_style style)
{
	static const char *const codes[] = {
		[STATE_RUNNING] = "32",	 [STATE_RUNNABLE] = "33", [STATE_BLOCKED] = "36",
		[STATE_UNSAMPLED] = "2", [STYLE_STRONG] = "1",	  [STYLE_WARNING] = "1;31",
		[STYLE_PLAIN] = "0",
	};

	if (screen->colour)
		fprintf(screen->out, "\033[%sm", codes[style]);
}

/* The bytes of TEXT up to its next place to break. A "<" stays with the name after it. */
static size_t word_size(const char *text)
{
	const size_t lead = strncmp(text, "< ", 2) ? 0 : 2;

	return lead + strcspn(text + lead, " ");
}

/* Goes on from COLUMN, breaks WORD at each line's end, and returns the column after it. */
static size_t put_word(const struct screen *screen, size_t column, size_t indent, const char *word)
{
	while (*word) {
		size_t size = 1;

		while ((word[size] & 0xc0) == 0x80)
			size++;

		auto_free char *character = xstrndup(word, size);

		if (column + text_width(character) > SCREEN_COLUMNS) {
			fprintf(screen->out, "\n%*s", (int)indent, "");
			column = indent;
		}
		fputs(character, screen->out);
		column += text_width(character);
		word += size;
	}
	return column;
}

static void wrap(const struct screen *screen, size_t column, size_t indent, const char *format,
		 va_list args)
{
	auto_free char *text = xvasprintf(format, args);

	for (const char *at = text; *at;) {
		size_t spaces = strspn(at, " ");
		auto_free char *word = xstrndup(at + spaces, word_size(at + spaces));
		auto_free char *shown = text_fit(word, MAX_WORD_COLUMNS);
		const size_t width = text_width(shown);
		const bool fits_a_line = indent + width <= SCREEN_COLUMNS;

		at += spaces + strlen(word);
		if (column + spaces + (fits_a_line ? width : 1) > SCREEN_COLUMNS) {
			fputc('\n', screen->out);
			column = 0;
			spaces = indent;
		}
		fprintf(screen->out, "%*s", (int)spaces, "");
		column = put_word(screen, column + spaces, indent, shown);
	}
}

void screen_wrap(const struct screen *screen, size_t column, size_t indent, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	wrap(screen, column, indent, format, args);
	va_end(args);
	fputc('\n', screen->out);
}

void screen_heading(const struct screen *screen, const char *format, ...)
{
	va_list args;

	fputc('\n', screen->out);
	screen_style(screen, STYLE_STRONG);
	va_start(args, format);
	wrap(screen, 0, 2, format, args);
	va_end(args);
	screen_style(screen, STYLE_PLAIN);
	fputc('\n', screen->out);
}

void screen_cell(const struct screen *screen, const char *text, size_t columns)
{
	auto_free char *shown = text_fit(text, columns);

	fprintf(screen->out, "%s%*s", shown, (int)(columns - text_width(shown)), "");
}
