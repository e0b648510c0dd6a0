#include "cli/record_summary.h"

#include <inttypes.h>
#include <string.h>

#include "base/format.h"
#include "model/notice.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/user.h"
#include "model/counters.h"
#include "report/text/top_cause.h"

#define ERASE_LINE "\r\033[K"

static bool status_line_wanted(void)
{
	return terminal_can_draw(STDERR_FILENO);
}

static uint64_t losses(const struct counters *counters)
{
	return counters->value[COUNTER_WINDOWS_LOST] + counters->value[COUNTER_SAMPLES_LOST] +
	       counters->value[COUNTER_WAITS_LOST] + counters->value[COUNTER_TRACKING_LOST];
}

static const char *window_noun(const struct rule *rule)
{
	return rule->shape == SHAPE_REQUEST ? "request" : "window";
}

void status_line_draw(const struct rule *rule, const struct recorder_status *status,
		      uint64_t elapsed_ns)
{
	if (!status_line_wanted())
		return;

	const struct counters *counters = &status->counters;
	auto_free char *line =
		xasprintf("%" PRIu64 " s%s: %" PRIu64 " %ss, %" PRIu64 " kept, %" PRIu64
			  " samples, %" PRIu64 " lost, slowest %s",
			  (uint64_t)(elapsed_ns / NS_PER_S), status->paused ? " (paused)" : "",
			  counters_windows_seen(counters), window_noun(rule),
			  counters->value[COUNTER_WINDOWS_KEPT], counters->value[COUNTER_SAMPLES],
			  losses(counters), format_duration(status->histogram.max_ns).text);
	const double blind = counters_blind_share(counters, elapsed_ns);
	auto_free char *whole =
		blind > 0 ? xasprintf("%s, %.0f%% blind", line, 100 * blind) : take(line);

	fprintf(stderr, ERASE_LINE "%.*s\r", (int)(terminal_width(STDERR_FILENO) ?: 80) - 1, whole);
}

void status_line_clear(void)
{
	if (status_line_wanted())
		fputs(ERASE_LINE, stderr);
}

void print_notice(const struct rule *rule, const char *text)
{
	auto_free char *safe = text_escape(text, NULL);

	(void)rule;
	status_line_clear();
	fprintf(stderr, "perfgate: %s%s\n", is_caution(text) ? "" : "note: ", safe);
}

/* Of several triggers on one side, such as a preset's, it is usual that only some fire. */
static bool side_fired(const struct rule *rule, const struct recorder_status *status,
		       enum trigger_role role)
{
	for (size_t i = 0; i < rule->triggers.count; i++)
		if (rule->triggers.items[i].role == role && status->trigger_matches[i])
			return true;
	return false;
}

static void warn_of_silent_triggers(const struct rule *rule, const struct recorder_status *status)
{
	if (rule_is_loop(rule)) {
		if (!side_fired(rule, status, TRIGGER_OPEN))
			fputs("perfgate: WARNING: no turn of an event loop began in the target\n",
			      stderr);
		return;
	}
	for (size_t i = 0; i < rule->triggers.count; i++) {
		const struct trigger *trigger = &rule->triggers.items[i];
		auto_free char *text = text_escape(trigger->text, NULL);

		/* The request hooks have said more in a notice. */
		if (status->trigger_matches[i] || rule->shape == SHAPE_REQUEST ||
		    (rule_get(rule, "during") && side_fired(rule, status, trigger->role)))
			continue;
		if (rule_get(rule, "during") && trigger->role == TRIGGER_CLOSE &&
		    !side_fired(rule, status, TRIGGER_OPEN))
			continue;
		if (rule_get(rule, "during") && trigger->role == TRIGGER_CLOSE)
			fprintf(stderr, "perfgate: WARNING: %s opened windows, but closed none\n",
				text);
		else if (status->trigger_hits[i])
			fprintf(stderr,
				"perfgate: WARNING: %s never fired: none of its %" PRIu64
				" hits met the condition\n",
				text, status->trigger_hits[i]);
		else
			fprintf(stderr, "perfgate: WARNING: %s never fired in the target\n", text);
	}
	if (!rule->triggers.count && !counters_windows_seen(&status->counters))
		fputs("perfgate: WARNING: the gate was never opened\n", stderr);
}

static void warn_of_losses(const struct counters *counters)
{
	for (int i = 0; i < COUNTER_COUNT; i++)
		if (counter_info[i].is_loss && counters->value[i])
			fprintf(stderr, "perfgate: warning: %" PRIu64 " %s\n", counters->value[i],
				counter_info[i].help);
	if (counters->value[COUNTER_LATE_ATTACHES])
		fprintf(stderr,
			"perfgate: warning: a new build or library ran unprobed for %s on average, "
			"and its calls in that time were missed\n",
			format_duration(counters->value[COUNTER_LATE_ATTACH_NS] /
					counters->value[COUNTER_LATE_ATTACHES])
				.text);
}

static void warn_of_blind_time(const struct counters *counters, uint64_t elapsed_ns)
{
	if (counters->value[COUNTER_DETACHED_NS])
		fprintf(stderr,
			"perfgate: WARNING: blind for %.3g%% of the time, when the budget had the "
			"probes detached: slower windows may have been missed\n",
			100 * counters_blind_share(counters, elapsed_ns));
}

static void print_top_cause(const char *capture)
{
	auto_free char *cause = NULL;
	struct error unreadable;

	if (report_top_cause(capture, &cause, &unreadable) || !cause)
		return;
	fprintf(stderr, "perfgate: top cause: %s\n", cause);
}

void print_summary(const struct rule *rule, const struct recorder_status *status,
		   uint64_t elapsed_ns, const char *capture)
{
	const struct counters *counters = &status->counters;
	const uint64_t seen = counters_windows_seen(counters);
	const uint64_t samples = counters->value[COUNTER_SAMPLES];
	const bool is_default = !strcmp(capture, DEFAULT_CAPTURE);
	auto_free char *word = shell_quote(capture);

	fprintf(stderr, "perfgate: %" PRIu64 " %s%s in %s, %" PRIu64 " kept, %" PRIu64 " sample%s",
		seen, window_noun(rule), seen == 1 ? "" : "s", format_duration(elapsed_ns).text,
		counters->value[COUNTER_WINDOWS_KEPT], samples, samples == 1 ? "" : "s");
	if (status->histogram.max_ns)
		fprintf(stderr, "; slowest %s", format_duration(status->histogram.max_ns).text);
	fputc('\n', stderr);
	warn_of_blind_time(counters, elapsed_ns);
	print_top_cause(capture);
	fprintf(stderr,
		"perfgate: estimated cost: %.2f%% of one CPU (%" PRIu64 " probe hits, %" PRIu64
		" interrupts)\n",
		100 * (double)counters->value[COUNTER_COST_NS] / (double)elapsed_ns,
		counters->value[COUNTER_PROBE_HITS], counters->value[COUNTER_TICKS]);
	warn_of_losses(counters);
	warn_of_silent_triggers(rule, status);
	fprintf(stderr, "perfgate: read it with: perfgate report%s%s\n", is_default ? "" : " ",
		is_default ? "" : word);
}
