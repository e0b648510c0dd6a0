#include "report/text/changes.h"

#include <string.h>

#include "report/common/words.h"
#include "report/text/causes.h"

#define CHANGES_SHOWN 5
#define WORDS_COLUMN 31

static void print_side(const struct screen *screen, const char *lead,
		       const struct report_rule *rule)
{
	const struct histogram *histogram = &rule->histogram;
	const uint64_t count = histogram_count(histogram);

	screen_wrap(screen, 0, 10, "  %-7s p50 %-7s  p99 %-7s  max %-7s  of %s in %s", lead,
		    format_duration(histogram_percentile(histogram, 0.5)).text,
		    format_duration(histogram_percentile(histogram, 0.99)).text,
		    format_duration(histogram->max_ns).text, grouped(count).text,
		    length_in_words(rule->duration_ns).text);
}

static void print_change(const struct screen *screen, const struct report_comparison *comparison,
			 const struct change *change)
{
	auto_free char *growth =
		xasprintf("+%s", format_duration(change->after_ns - change->before_ns).text);

	screen_style(screen, STYLE_WARNING);
	fprintf(screen->out, "%10s", growth);
	screen_style(screen, STYLE_PLAIN);
	fprintf(screen->out, " %8s  %8s  ",
		change->before_ns ? format_duration(change->before_ns).text : "0",
		format_duration(change->after_ns).text);
	if (change->cause != NO_INDEX)
		print_cause(screen, WORDS_COLUMN, &comparison->causes,
			    &comparison->causes.list.items[change->cause], DETAIL_CALLERS);
	else if (strcmp(change->title, ALL_LABELS) != 0)
		screen_wrap(screen, WORDS_COLUMN, WORDS_COLUMN + 2, "%s", change->title);
	else
		fputs("all of them\n", screen->out);
	if (change->evidence)
		screen_wrap(screen, 0, WORDS_COLUMN + 1, "%*s(%s)", WORDS_COLUMN, "",
			    change->evidence);
}

/* Returns how many there are. */
static size_t print_list(const struct screen *screen, const struct report_comparison *comparison,
			 bool of_causes)
{
	const char *noun = is_of_requests(screen->selection) ? "request" : "window";
	size_t count = 0;

	vec_for_each(change, &comparison->changes) {
		if ((change->cause != NO_INDEX) != of_causes || ++count > CHANGES_SHOWN)
			continue;
		if (count == 1)
			fprintf(screen->out, "\n%10s %8s  %8s  %s %s%s\n", "", "before", "after",
				of_causes ? "Why, as a mean over all" : "Which", noun,
				of_causes ? "s" : "s, by their mean duration");
		print_change(screen, comparison, change);
	}
	if (count > CHANGES_SHOWN)
		fprintf(screen->out, "%*sand %zu more, in '--format json'\n", WORDS_COLUMN, "",
			count - CHANGES_SHOWN);
	return count;
}

void print_changes(const struct screen *screen, const struct report_comparison *comparison)
{
	const struct compared_rule *pair = comparison->rules.items;

	if (!pair)
		screen_heading(screen, "Not compared with %s", comparison->against);
	else if (comparison->changes.count)
		screen_heading(screen, "Slower than %s", comparison->against);
	else
		screen_heading(screen, "Nothing is slower than %s, beyond the noise",
			       comparison->against);
	if (pair) {
		print_side(screen, "before:", &pair->before->rules.items[pair->before_rule]);
		print_side(screen, "after:", &screen->selection->rules.items[pair->rule]);
	}
	print_list(screen, comparison, false);

	const bool lacks_cause = !print_list(screen, comparison, true) && comparison->changes.count;

	if (pair && (lacks_cause || comparison->notes.count))
		fputc('\n', screen->out);
	if (lacks_cause)
		fputs("  No one cause is sure to have grown. Only kept windows have causes.\n",
		      screen->out);
	vec_for_each(note, &comparison->notes)
		screen_wrap(screen, 0, 4, "  %s", *note);
}
