#include "report/compare/rule_changes.h"

#include <math.h>

#include "base/text.h"
#include "report/common/cause_words.h"
#include "report/common/words.h"
#include "report/compare/intake.h"
#include "report/load/label_rows.h"

#define NAMED_LABELS 3
#define LABEL_COLUMNS 60

struct rule_study {
	struct report_comparison *comparison;
	struct intake intake;
	VEC(const char *) labels; /* raw, by the study's number; NULL for the rest */
	const char *noun;
};

__attribute__((format(printf, 2, 3))) static void add_note(const struct rule_study *study,
							   const char *format, ...)
{
	const struct selection *selection = study->intake.selections[PERIOD_AFTER];
	const struct report_rule *rule = &selection->rules.items[study->intake.rules[PERIOD_AFTER]];
	va_list arguments;

	va_start(arguments, format);

	auto_free char *text = xvasprintf(format, arguments);

	va_end(arguments);
	vec_push(&study->comparison->notes,
		 only_rule(selection) ? take(text) : xasprintf("%s: %s", rule_title(rule), text));
}

static bool every_capture(const struct rule_study *study,
			  bool (*holds)(const struct report_capture *capture))
{
	for (enum study_period period = 0; period < PERIOD_COUNT; period++)
		vec_for_each(capture, &study->intake.selections[period]->captures)
			if (capture->rule == study->intake.rules[period] && !holds(capture))
				return false;
	return true;
}

static bool knows_labels(const struct report_capture *capture)
{
	return capture->counts_labels || capture->kept_all;
}

static bool knows_causes(const struct report_capture *capture)
{
	return capture->scope == PG_SCOPE_THREAD;
}

static const struct report_rule *rule_in(const struct rule_study *study, enum study_period period)
{
	return &study->intake.selections[period]->rules.items[study->intake.rules[period]];
}

static bool can_be_compared(const struct rule_study *study)
{
	const uint64_t before = histogram_count(&rule_in(study, PERIOD_BEFORE)->histogram);
	const uint64_t after = histogram_count(&rule_in(study, PERIOD_AFTER)->histogram);

	for (enum study_period period = 0; period < PERIOD_COUNT; period++) {
		const struct count_precision *precision =
			&study->intake.selections[period]->precision;

		if (precision->of_whole_capture || precision->of_every_label) {
			add_note(study,
				 "Nothing was compared: an older capture did not count its %ss by "
				 "%s. "
				 "Compare whole captures instead.",
				 study->noun, precision->of_whole_capture ? "time" : "label");
			return false;
		}
	}
	if (before >= LEAST_WINDOWS && after >= LEAST_WINDOWS)
		return true;
	add_note(study,
		 "Nothing was compared: that takes %d %ss on each side, and there are %s "
		 "before and %s after.",
		 LEAST_WINDOWS, study->noun, grouped(before).text, grouped(after).text);
	return false;
}

static void list_labels(struct rule_study *study, const struct label_rows *rows)
{
	vec_push(&study->labels, NULL);
	vec_for_each(row, rows) {
		if (row->rule != study->intake.rules[PERIOD_AFTER] || !row->raw ||
		    row->seen < LEAST_WINDOWS || !every_capture(study, knows_labels))
			continue;
		numbers_put(&study->intake.labels, hash_text(0, row->raw), study->labels.count);
		vec_push(&study->labels, row->raw);
	}
}

static int count_windows(struct rule_study *study, struct error *error)
{
	const struct study_plan plan = {
		.labels = study->labels.count,
		.causes = study->intake.counterparts->count,
		.new_causes = study->intake.counterparts->new_causes,
		.recorded_ns = {rule_in(study, PERIOD_BEFORE)->duration_ns,
				rule_in(study, PERIOD_AFTER)->duration_ns},
	};

	study->intake.study = study_new(&plan);
	return intake_count(&study->intake, error);
}

/* Without any label in common, the windows can still be compared as a whole. */
static int count_windows_by_label(struct rule_study *study, struct error *error)
{
	const int status = count_windows(study, error);

	if (status || study_windows(study->intake.study, PERIOD_AFTER, EVERY_LABEL) > 0)
		return status;
	add_note(study, "The two sides share no label, so they may not have done the same work.");
	study_free(study->intake.study);
	map_free(&study->intake.labels);
	study->labels.count = 1;
	return count_windows(study, error);
}

static char *label_in_words(const struct rule_study *study, uint32_t label)
{
	auto_free char *text = text_escape(study->labels.items[label], NULL);

	return text_fit(text, LABEL_COLUMNS);
}

static void note_new_labels(const struct rule_study *study)
{
	auto_free char *list = xstrdup("");
	size_t count = 0;

	for (uint32_t label = REST_LABEL + 1; label < study->labels.count; label++) {
		if (study_windows(study->intake.study, PERIOD_BEFORE, label) >= LEAST_WINDOWS ||
		    ++count > NAMED_LABELS)
			continue;

		auto_free char *earlier = list;
		auto_free char *name = label_in_words(study, label);

		list = xasprintf("%s%s%s", earlier, *earlier ? ", " : "", name);
	}
	if (count > NAMED_LABELS)
		add_note(study, "New, or too rare before to compare: %s and %zu more.", list,
			 count - NAMED_LABELS);
	else if (count)
		add_note(study, "New, or too rare before to compare: %s.", list);
}

/* Two significant digits, since a tail may be one window in a million. */
static struct formatted ratio_in_words(double ratio)
{
	const double percent = 100 * ratio;
	struct formatted words = {"none"};

	if (ratio > 0)
		snprintf(words.text, sizeof(words.text), "%.*f%%",
			 (int)fmin(fmax(0, 1 - floor(log10(percent))), 12), percent);
	return words;
}

static char *evidence_of(const struct rule_study *study, const struct study_finding *finding)
{
	const struct tail_verdict *verdict = &finding->verdict;

	if (verdict->p >= 1)
		return NULL;

	auto_free char *among = finding->is_cause && finding->label != EVERY_LABEL
					? label_in_words(study, finding->label)
					: xasprintf("%ss", study->noun);

	return xasprintf("%s or more in %s of %s; before, in %s%s",
			 format_duration(verdict->over_ns).text,
			 ratio_in_words(verdict->after_ratio).text,
			 !finding->is_cause && finding->label != EVERY_LABEL ? "them" : among,
			 finding->is_cause && verdict->before_ratio > 0 ? "at most " : "",
			 ratio_in_words(verdict->before_ratio).text);
}

static void add_change(const struct rule_study *study, const struct study_finding *finding)
{
	const struct causes *causes = &study->comparison->causes;
	struct change change = {
		.rule = study->intake.rules[PERIOD_AFTER],
		.cause = NO_INDEX,
		.before_ns = llround(finding->mean_ns[PERIOD_BEFORE]),
		.after_ns = llround(finding->mean_ns[PERIOD_AFTER]),
	};
	const char *label =
		finding->label == EVERY_LABEL ? ALL_LABELS : study->labels.items[finding->label];
	auto_free char *title = text_escape(label, NULL);
	auto_free char *evidence = evidence_of(study, finding);

	if (change.after_ns <= change.before_ns) {
		if (!finding->is_cause && evidence)
			add_note(study, "%s is no slower on average, but took %s.", title,
				 evidence);
		return;
	}
	change.evidence = take(evidence);
	if (finding->is_cause) {
		change.cause = study->intake.counterparts->studied[finding->cause];

		const struct cause *cause = &causes->list.items[change.cause];

		change.title = cause_sentence(causes, cause, 0);
		if (cause->chain.count > 1)
			change.root = cause_sentence(causes, cause, cause->chain.count - 1);
	} else {
		change.raw_label = xstrdup(label);
		change.title = take(title);
	}
	vec_push(&study->comparison->changes, change);
}

/* For each window timed: the kept windows' time behind a thread that had no CPU. */
static double starved_ns(const struct rule_study *study, enum study_period period)
{
	const struct selection *selection = study->intake.selections[period];
	double ns = 0;

	vec_for_each(sum, &selection->sums) {
		struct report_link link = link_of_share(&sum->share);

		while (link.reason != REASON_PREEMPTED && link.next != NO_INDEX)
			link = selection->links.items[link.next];
		if (link.reason == REASON_PREEMPTED && sum->share.view != VIEW_STACKS &&
		    sum->share.population == POPULATION_MERGED)
			ns += (double)sum->wall_ns;
	}
	return ns / (double)histogram_count(&rule_in(study, period)->histogram);
}

static double mean_ns(const struct rule_study *study, enum study_period period)
{
	const struct histogram *histogram = &rule_in(study, period)->histogram;

	return (double)histogram->sum_ns / (double)histogram_count(histogram);
}

/* That time is spread over many causes, and is the usual reason for equal programs to differ. */
static void note_busier_cpus(const struct rule_study *study)
{
	const double growth = mean_ns(study, PERIOD_AFTER) - mean_ns(study, PERIOD_BEFORE);
	const double before = starved_ns(study, PERIOD_BEFORE);
	const double after = starved_ns(study, PERIOD_AFTER);

	if (only_rule(study->intake.selections[PERIOD_BEFORE]) &&
	    only_rule(study->intake.selections[PERIOD_AFTER]) && growth > 0 &&
	    after - before >= growth / 2)
		add_note(
			study,
			"The CPUs may have been busier: kept %ss, and the threads that they waited "
			"for, waited %s for a CPU for each %s seen, against %s before.",
			study->noun, format_duration(llround(after)).text, study->noun,
			format_duration(llround(before)).text);
}

static int run_study(struct rule_study *study, struct error *error)
{
	const int status =
		count_windows_by_label(study, error) ?: intake_explain(&study->intake, error);
	struct findings findings = study_conclude(study->intake.study);

	vec_for_each(finding, &findings.list)
		add_change(study, finding);
	if (findings.list.count)
		note_busier_cpus(study);
	note_new_labels(study);
	if (!every_capture(study, knows_causes))
		add_note(study, "A window wider than a thread has no causes to compare. "
				"'--format folded' compares its stacks.");
	vec_free(&findings.list);
	study_free(study->intake.study);
	return status;
}

int find_rule_changes(struct report_comparison *comparison, struct compared_rule pair,
		      struct error *error)
{
	const struct selection *after = comparison->causes.selection;
	auto_with(counterparts_free) struct counterparts counterparts =
		counterparts_of(&comparison->causes, pair.before);
	auto_with(label_rows_free) struct label_rows rows = {0};
	struct rule_study study = {
		.comparison = comparison,
		.intake = {.counterparts = &counterparts,
			   .selections = {pair.before, after},
			   .rules = {pair.before_rule, pair.rule}},
		.noun = after->rules.items[pair.rule].of_requests ? "request" : "window",
	};

	if (!can_be_compared(&study))
		return 0;

	int status = label_rows_of(after, &rows, error);

	if (status)
		return status;
	vec_push(&comparison->rules, pair);
	list_labels(&study, &rows);
	status = run_study(&study, error);
	map_free(&study.intake.labels);
	vec_free(&study.labels);
	return status;
}
