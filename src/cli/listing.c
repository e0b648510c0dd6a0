#include "cli/listing.h"

#include <fnmatch.h>
#include <string.h>

#include "base/vec.h"
#include "base/text.h"
#include "cli/user.h"

#define NOTE_COLUMN 24

bool listing_kind_is(const struct listing *listing, const char *kind)
{
	return !strcmp(listing->kind, kind);
}

bool listing_wants(const struct listing *listing, const char *kind)
{
	return listing_kind_is(listing, kind) || listing_kind_is(listing, "");
}

bool listing_matches(const struct listing *listing, const char *name)
{
	const char *last = strrchr(name, ':');

	if (!strpbrk(listing->rest, "*?["))
		return strcasestr(name, listing->rest);
	return !fnmatch(listing->rest, name, 0) || (last && !fnmatch(listing->rest, last + 1, 0));
}

void lines_add(struct lines *lines, char *word, const char *note)
{
	vec_push(&lines->all, (struct line){word, xstrdup(note)});
}

static void line_free(const struct line *line)
{
	free(line->word);
	free(line->note);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left;
	const struct line *b = right;

	return strcmp(a->word, b->word) ?: strcmp(a->note, b->note);
}

void lines_sort(struct lines *lines)
{
	size_t kept = 0;

	vec_sort(&lines->all, compare_lines);
	vec_for_each(line, &lines->all) {
		if (kept && !compare_lines(line, &lines->all.items[kept - 1]))
			line_free(line);
		else
			lines->all.items[kept++] = *line;
	}
	lines->all.count = kept;
}

static void print_line(const struct line *line, bool colour)
{
	auto_free char *word = text_escape(line->word, NULL);
	auto_free char *quoted = shell_quote(word);
	auto_free char *note = text_escape(line->note, NULL);

	if (*note)
		printf(colour ? "%-*s  \033[2m# %s\033[0m\n" : "%-*s  # %s\n", NOTE_COLUMN, quoted,
		       note);
	else
		puts(quoted);
}

void listing_print(struct listing *listing, const char *heading, struct lines *lines)
{
	const bool colour = stdout_wants_colour();

	/* In a pipe, every line is one to paste. */
	if (lines->all.count && isatty(STDOUT_FILENO))
		printf(colour ? "%s\033[1m# %s\033[0m\n" : "%s# %s\n", listing->count ? "\n" : "",
		       heading);
	vec_for_each(line, &lines->all) {
		print_line(line, colour);
		line_free(line);
	}
	listing->count += lines->all.count;
	vec_free(&lines->all);
}
