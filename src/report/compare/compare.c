#include "report/compare/compare.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "os/clock.h"
#include "report/common/notes.h"
#include "report/common/words.h"
#include "report/compare/rule_changes.h"
#include "report/load/load.h"
#include "report/load/selections.h"
#include "rule/quantity.h"

struct base_report {
	struct report report;
	struct report_request request;
};

/* It stops where the report's own starts, so that no window is on both sides. */
static struct report_range earlier_range(struct report_range range, uint64_t age_ns)
{
	const uint64_t to = MIN(range.to, clock_ns(range.clock));

	return (struct report_range){range.clock, MAX(range.from, age_ns) - age_ns,
				     MAX(MIN(MAX(to, age_ns) - age_ns, range.from), 1)};
}

static char *base_in_words(const struct report_request *request)
{
	if (request->compare.path)
		return text_escape(request->compare.path, NULL);

	auto_free char *age = spell_duration(request->compare.age_ns);

	return xasprintf("%s earlier", age);
}

static int load_base(struct report *report, struct error *error)
{
	const struct report_request *request = report->request;
	struct base_report *base = xcalloc(1, sizeof(*base));

	base->request = *request;
	base->request.compare = (struct report_base){0};
	if (request->compare.path) {
		base->request.paths = &request->compare.path;
		base->request.path_count = 1;
		base->request.filter.range = (struct report_range){0};
	} else {
		base->request.filter.range =
			earlier_range(request->filter.range, request->compare.age_ns);
	}
	base->report.request = &base->request;
	report->base = &base->report;
	for (size_t i = 0; i < report->count; i++)
		selection_hold_no_file(&report->selections[i]);

	const int status = selections_load(report->base, error);

	if (!status && report->base->omissions.uncovered)
		return error_set(error, -EINVAL, "%s", report->base->omissions.uncovered);
	return status;
}

/* A new build is often in another folder. */
static char *without_folders(const char *triggers)
{
	char *plain = xstrdup(triggers);
	size_t used = 0;
	size_t word = 0;

	for (const char *at = triggers; *at; at++) {
		/* What a condition compares with is no folder. */
		if (!strncmp(at, " if ", strlen(" if "))) {
			memmove(plain + used, at, strlen(at) + 1);
			return plain;
		}
		plain[used++] = *at;
		if (*at == '/')
			used = word;
		else if (*at == ':' || *at == ' ')
			word = used;
	}
	plain[used] = '\0';
	return plain;
}

enum rule_likeness {
	UNLIKE,
	LIKE_TRIGGERS,
	LIKE_NAME_TOO,
};

static enum rule_likeness likeness_of(const struct report_rule *a, const struct report_rule *b)
{
	auto_free char *of_a = without_folders(a->triggers);
	auto_free char *of_b = without_folders(b->triggers);

	if (strcmp(of_a, of_b) != 0)
		return UNLIKE;
	return strcmp(a->name ?: "", b->name ?: "") ? LIKE_TRIGGERS : LIKE_NAME_TOO;
}

static size_t count_rules(const struct report *report)
{
	size_t count = 0;

	for (size_t i = 0; i < report->count; i++)
		count += report->selections[i].rules.count;
	return count;
}

/* Named rules with like triggers may watch different services, so their names must match. */
static bool find_rule(const struct report *report, const struct report_rule *rule,
		      struct compared_rule *pair)
{
	const struct report *base = report->base;
	const bool is_only_choice = count_rules(report) == 1 && count_rules(base) == 1;

	for (size_t i = 0; i < base->count; i++) {
		vec_for_each(other, &base->selections[i].rules) {
			if (likeness_of(rule, other) <
				    (is_only_choice ? LIKE_TRIGGERS : LIKE_NAME_TOO) ||
			    (pair->before && strcmp(rule->triggers, other->triggers) != 0))
				continue;
			pair->before = &base->selections[i];
			pair->before_rule = other - base->selections[i].rules.items;
		}
	}
	return pair->before;
}

static int refuse_rules(const struct report *report, struct error *error)
{
	const struct report *base = report->base;
	auto_free char *names = xstrdup("");

	for (size_t i = 0; i < base->count; i++) {
		vec_for_each(rule, &base->selections[i].rules) {
			auto_free char *earlier = names;

			names = xasprintf("%s%s'%s'", earlier, *earlier ? ", " : "",
					  rule_title(rule));
		}
	}
	return error_set(
		error, -EINVAL,
		"only windows of the same rule can be compared, and that side has %s, not '%s'",
		*names ? names : "no rule", rule_title(report->selections->rules.items));
}

static void note_gaps_of_base(struct report_comparison *comparison, const struct selection *before)
{
	auto_with(notes_free) struct notes notes = notes_of(before);

	vec_for_each(note, &notes.list)
		if (note->severity != NOTE_REMARK)
			vec_push(&comparison->notes,
				 xasprintf("On the earlier side: %s", note->text));
}

static bool keep_alike(const struct selection *a, const struct selection *b)
{
	const struct report_capture *first = a->captures.items;

	for (const struct selection *side = a; side; side = side == a ? b : NULL)
		vec_for_each(capture, &side->captures)
			if (capture->auto_threshold || capture->after_ns != first->after_ns ||
			    capture->slower_than_ns != first->slower_than_ns)
				return false;
	return true;
}

/* A profile sums the kept windows of both sides as they are. */
static int check_profiles(const struct report *report, struct error *error)
{
	const struct selection *after = report->selections;
	const struct selection *before = report->base->selections;
	const char *event = after->event == NO_INDEX ? "" : after->events.items[after->event].name;

	if (strcmp(event,
		   before->event == NO_INDEX ? "" : before->events.items[before->event].name))
		return error_set(error, -EINVAL,
				 "the two sides measure different events; --event picks one");
	if (!keep_alike(after, before))
		vec_push(&report->comparisons->notes, xstrdup("The two sides may have kept windows "
							      "from different thresholds, which "
							      "alone makes their stacks differ. "
							      "The text report allows for that."));
	return 0;
}

static int by_growth(const void *left, const void *right)
{
	const struct change *a = left;
	const struct change *b = right;

	return order(b->after_ns - b->before_ns, a->after_ns - a->before_ns)
		       ?: order(a->cause, b->cause) ?: strcmp(a->title, b->title);
}

/* Adds to *PAIRED the number of rules that both sides have. */
static int compare_selection(const struct report *report, size_t index, size_t *paired,
			     struct error *error)
{
	const struct selection *selection = &report->selections[index];
	struct report_comparison *comparison = &report->comparisons[index];
	const bool only_stacks = report->request->format->only_stacks;
	const struct selection *noted = NULL;
	int status = 0;

	comparison->against = base_in_words(report->request);
	if (!only_stacks)
		comparison->causes = causes_of_windows(selection);
	for (uint32_t rule = 0; !status && rule < selection->rules.count; rule++) {
		struct compared_rule pair = {.rule = rule};

		if (!find_rule(report, &selection->rules.items[rule], &pair)) {
			vec_push(&comparison->notes,
				 xasprintf(
					 "The rule %s was not compared: the earlier side lacks it.",
					 rule_title(&selection->rules.items[rule])));
			continue;
		}
		++*paired;
		if (!only_stacks)
			status = find_rule_changes(comparison, pair, error);
		if (pair.before != noted)
			note_gaps_of_base(comparison, noted = pair.before);
	}
	vec_sort(&comparison->changes, by_growth);
	return status;
}

int compare_load(struct report *report, struct error *error)
{
	const struct report_format *format = report->request->format;
	auto_free char *against = base_in_words(report->request);
	size_t paired = 0;
	int status = load_base(report, error);

	report->comparisons = xcalloc(report->count, sizeof(*report->comparisons));
	for (size_t i = 0; !status && i < report->count; i++)
		status = compare_selection(report, i, &paired, error);
	if (!status && !paired && count_rules(report))
		status = refuse_rules(report, error);
	if (!status && format->only_stacks && !format->needs_causes)
		status = check_profiles(report, error);
	/* To the caller, a missing file would be one of the report's own. */
	return status ? error_prefix(error, -EINVAL, "cannot compare with %s", against) : 0;
}

static void free_comparison(struct report_comparison *comparison)
{
	vec_for_each(change, &comparison->changes) {
		free(change->raw_label);
		free(change->title);
		free(change->root);
		free(change->evidence);
	}
	vec_for_each(note, &comparison->notes)
		free(*note);
	free(comparison->against);
	causes_free(&comparison->causes);
	vec_free(&comparison->rules);
	vec_free(&comparison->changes);
	vec_free(&comparison->notes);
}

void compare_free(struct report *report)
{
	if (!report->base)
		return;
	for (size_t i = 0; i < report->count; i++)
		free_comparison(&report->comparisons[i]);
	free(report->comparisons);
	selections_free(report->base);
	omissions_free(&report->base->omissions);
	free(container_of(report->base, struct base_report, report));
}

/* A manual window lasts for as long as someone holds it open, so there that time is the measure. */
static double amount_seen(const struct selection *selection)
{
	double amount = 0;

	vec_for_each(rule, &selection->rules)
		amount += strstr(rule->triggers, "--manual")
				  ? (double)rule->histogram.sum_ns
				  : (double)histogram_count(&rule->histogram);
	return amount;
}

double base_scale(const struct report *report)
{
	const double after = amount_seen(report->selections);
	const double before = amount_seen(report->base->selections);

	return after > 0 && before > 0 ? after / before : 1;
}
