#include "report/report.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "report/common/notes.h"
#include "report/common/words.h"
#include "report/compare/compare.h"
#include "report/load/selections.h"

/* In --help order, the default first. Each is defined in the file or folder of its name. */
#define FORMATS(X)                                                                                 \
	X(text_format)                                                                             \
	X(json_format)                                                                             \
	X(folded_format)                                                                           \
	X(html_format)                                                                             \
	X(pprof_format)                                                                            \
	X(perf_format)                                                                             \
	X(trace_format)

#define DECLARE(format) extern const struct report_format format;
#define LIST(format) &(format),
FORMATS(DECLARE)
static const struct report_format *const formats[] = {FORMATS(LIST)};

const struct report_format *report_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) ? formats[index] : NULL;
}

const struct report_format *report_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcasecmp(formats[i]->name, name))
			return formats[i];
	return NULL;
}

/* One extension may end in another, so the longest decides. */
const struct report_format *report_format_of_path(const char *path)
{
	const size_t length = strlen(path);
	const struct report_format *best = NULL;
	size_t longest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		for (const char *extension = formats[i]->extensions; *extension;) {
			const size_t size = strcspn(extension, " ");

			if (size > longest && length >= size &&
			    !strncasecmp(path + length - size, extension, size)) {
				best = formats[i];
				longest = size;
			}
			extension += size + 1;
		}
	}
	return best;
}

static void warn_of_gaps(const struct selection *selection, FILE *out)
{
	auto_with(notes_free) struct notes notes = notes_of(selection);
	auto_free char *reason = why_empty(selection);

	if (reason)
		fprintf(out, "perfgate: no window was kept. %s\n", reason);
	if (selection->rules.count > 1)
		fprintf(out,
			"perfgate: warning: the stacks of %zu rules are merged; --rule picks one\n",
			selection->rules.count);
	vec_for_each(quota, &selection->quotas) {
		auto_free char *words = quota_in_words(quota);

		fprintf(out, "perfgate: throttled: %s\n", words);
	}
	vec_for_each(note, &notes.list)
		if (note->severity != NOTE_REMARK)
			fprintf(out, "perfgate: warning: %s\n", note->text);
}

/* Only the text on a terminal is sure to be read before it is relied on. */
static void warn_of_omissions(const struct report *report, FILE *out)
{
	FILE *warnings = report->request->warnings;
	const bool is_shown =
		report->request->format == formats[0] && report->count == 1 && isatty(fileno(out));
	auto_with(notes_free) struct notes notes = notes_of_omissions(&report->omissions);

	if (report->omissions.uncovered && !is_shown)
		fprintf(warnings, "perfgate: %s\n", report->omissions.uncovered);
	vec_for_each(note, &notes.list)
		if (note->severity != NOTE_REMARK && !is_shown)
			fprintf(warnings, "perfgate: warning: %s\n", note->text);
}

int report_load(const struct report_request *request, struct report *report, struct error *error)
{
	report->request = request;

	const int status = selections_load(report, error);

	return status || report->omissions.uncovered ||
			       !(request->compare.path || request->compare.age_ns)
		       ? status
		       : compare_load(report, error);
}

int report_render(const struct report *report, FILE *out, struct error *error)
{
	const struct report_request *request = report->request;
	const int status = request->format->write(report, out, error);

	if (status)
		return status;
	if (fflush(out) || ferror(out))
		return error_errno(error, "cannot write the report");
	report_progress(request, "writing", 1, 1);
	if (request->format->only_stacks && request->warnings)
		warn_of_gaps(report->selections, request->warnings);
	else if (request->warnings)
		warn_of_omissions(report, out);
	if (request->format->only_stacks && request->warnings && report->comparisons)
		vec_for_each(note, &report->comparisons->notes)
			fprintf(request->warnings, "perfgate: warning: %s\n", *note);
	return 0;
}

void report_free(struct report *report)
{
	compare_free(report);
	selections_free(report);
	omissions_free(&report->omissions);
}

int report_write(const struct report_request *request, FILE *out, struct error *error)
{
	auto_with(report_free) struct report report = {0};

	return report_load(request, &report, error) ?: report_render(&report, out, error);
}
