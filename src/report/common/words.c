#include "report/common/words.h"

#include <string.h>

#include "base/text.h"
#include "os/clock.h"

#define LISTENERS_SHOWN 3
#define FIRST_HTTP_ERROR 400

struct formatted grouped(uint64_t number)
{
	struct formatted digits;
	struct formatted out = {0};
	const int count = snprintf(digits.text, sizeof(digits.text), "%lu", number);

	/* Beyond this, the commas would not fit. */
	if (count > 18)
		return digits;
	for (int i = 0, used = 0; i < count; i++) {
		if (i && (count - i) % 3 == 0)
			out.text[used++] = ',';
		out.text[used++] = digits.text[i];
	}
	return out;
}

struct formatted percentage(uint64_t part, uint64_t whole)
{
	const double percent = whole ? 100.0 * (double)part / (double)whole : 0;
	struct formatted out;

	snprintf(out.text, sizeof(out.text), "%.*f%%", percent >= 99.95 ? 0 : 1, percent);
	return out;
}

/* "50 ms", not "50.0 ms": for a duration that someone chose. */
static struct formatted setting_duration(uint64_t ns)
{
	const struct formatted full = format_duration(ns);
	struct formatted out;
	char *unit;
	const double value = strtod(full.text, &unit);

	snprintf(out.text, sizeof(out.text), "%.10g%.3s", value, unit);
	return out;
}

struct formatted length_in_words(uint64_t ns)
{
	const uint64_t seconds = (ns + NS_PER_S / 2) / NS_PER_S;
	const bool in_hours = seconds >= 3600;
	const uint64_t units = in_hours ? (seconds + 30) / 60 : seconds;
	struct formatted out;

	if (seconds < 120)
		return format_duration(ns);

	const int used =
		snprintf(out.text, sizeof(out.text), "%lu %s", units / 60, in_hours ? "h" : "min");

	if (units % 60)
		snprintf(out.text + used, sizeof(out.text) - used, " %lu %s", units % 60,
			 in_hours ? "min" : "s");
	return out;
}

char *range_in_words(uint64_t from, uint64_t to)
{
	const uint64_t first = from ?: to;
	auto_free char *start = xasprintf("%s %s %s", format_date(first).text,
					  format_time(first).text, format_zone(first).text);

	if (!from || to == RANGE_NO_END)
		return xasprintf("%s %s", from ? "since" : "until", start);

	const bool same_day = !strcmp(format_date(from).text, format_date(to).text);
	const bool same_zone = !strcmp(format_zone(from).text, format_zone(to).text);

	return xasprintf("from %s to %s%s%s%s%s", start, same_day ? "" : format_date(to).text,
			 same_day ? "" : " ", format_time(to).text, same_zone ? "" : " ",
			 same_zone ? "" : format_zone(to).text);
}

char *opening_in_words(const struct selection *selection, const struct report_window *window)
{
	const struct report_range covered = covered_range(selection);
	const uint64_t opened = opened_at(selection, window);
	const struct formatted date = format_date(opened);
	const bool one_day = !strcmp(format_date(covered.from).text, date.text) &&
			     !strcmp(format_date(covered.to).text, date.text);

	return xasprintf("%s%s%s", one_day ? "" : date.text, one_day ? "" : " ",
			 format_time_ms(opened).text);
}

char *filters_in_words(const struct selection *selection)
{
	const struct report_filter *filter = &selection->filter;
	auto_free char *pattern = text_escape(filter->label ?: "", NULL);
	auto_free char *label =
		filter->label ? xasprintf("with a label like '%s'", pattern) : xstrdup("");

	if (!filter->slower_than_ns)
		return take(label);
	return xasprintf("%s%sslower than %s", label, *label ? ", " : "",
			 setting_duration(filter->slower_than_ns).text);
}

char *exclusions_in_words(const struct report_rule *rule)
{
	if (rule->abandoned && rule->still_open)
		return xasprintf("%s abandoned and %s still open", grouped(rule->abandoned).text,
				 grouped(rule->still_open).text);
	if (rule->abandoned)
		return xasprintf("%s abandoned", grouped(rule->abandoned).text);
	return rule->still_open ? xasprintf("%s still open", grouped(rule->still_open).text) : NULL;
}

struct formatted weight_in_words(const struct selection *selection, uint64_t weight)
{
	return selection->event == NO_INDEX || selection->events.items[selection->event].is_time
		       ? format_duration(weight)
		       : grouped(weight);
}

const char *cgroup_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

char *quota_in_words(const struct report_quota *quota)
{
	const char *name = cgroup_name(quota->cgroup ?: "its cgroup");

	if (!quota->quota_ns || !quota->period_ns)
		return xasprintf("%s used its CPU quota", name);
	return xasprintf("%s used its CPU quota of %s per %s", name,
			 setting_duration(quota->quota_ns).text,
			 setting_duration(quota->period_ns).text);
}

char *listeners_in_words(const struct selection *selection, bool only_inferred)
{
	char *words = xstrdup("");
	size_t count = 0;

	vec_for_each(listener, &selection->listeners) {
		if ((only_inferred && !listener->inferred) || ++count > LISTENERS_SHOWN)
			continue;

		auto_free char *before = words;

		words = xasprintf("%s%s %s", before, *before ? "," : " on",
				  selection->resources.items[listener->address].text);
	}
	if (count <= LISTENERS_SHOWN)
		return words;

	auto_free char *shown = words;

	return xasprintf("%s and %zu more", shown, count - LISTENERS_SHOWN);
}

char *outcome_in_words(const struct report_window *window)
{
	const char *gave_up = window->gave_up ? "its client gave up" : "";

	if (window->status < FIRST_HTTP_ERROR)
		return xstrdup(gave_up);
	return xasprintf("HTTP %u%s%s", window->status, *gave_up ? ", " : "", gave_up);
}
