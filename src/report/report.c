#include "report/report.h"

#include <string.h>
#include <strings.h>

#include "report/common/notes.h"
#include "report/common/words.h"
#include "report/load/load.h"
#include "report/load/rules.h"

/* In --help order, the default first. Each is defined in the file or folder of its name. */
#define FORMATS(X)                                                                                 \
	X(text_format)                                                                             \
	X(json_format)                                                                             \
	X(folded_format)                                                                           \
	X(html_format)                                                                             \
	X(pprof_format)                                                                            \
	X(perf_format)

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

const struct report_format *report_format_of_path(const char *path)
{
	const size_t length = strlen(path);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		for (const char *extension = formats[i]->extensions; *extension;) {
			const size_t size = strcspn(extension, " ");

			if (length >= size && !strncasecmp(path + length - size, extension, size))
				return formats[i];
			extension += size + 1;
		}
	}
	return NULL;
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

static int load_paths(struct report *report, const char *const *paths, size_t path_count,
		      struct error *error)
{
	struct report_request request = *report->request;

	request.paths = paths;
	request.path_count = path_count;
	return selection_load(&request, request.format->needs_rows, &report->allowance,
			      &report->selections[report->count++], error);
}

/* Only the rule of the window that REPORT holds is shown with it. */
static int narrow_to_window(struct report *report, const struct rule_groups *groups,
			    struct error *error)
{
	const struct selection *all = report->selections;
	/* Groups and rules are both in the order of their first capture. */
	const uint32_t rule = all->captures.items[all->windows.items[0].capture].rule;

	if (rule >= groups->list.count)
		return 0;

	const struct rule_group *group = &groups->list.items[rule];

	selection_free(&report->selections[--report->count]);
	report->allowance = (struct allowance){0};
	return load_paths(report, group->paths.items, group->paths.count, error);
}

int report_load(const struct report_request *request, struct report *report, struct error *error)
{
	auto_with(rule_groups_free) struct rule_groups groups = {0};
	const bool may_split = request->format->rules_apart && request->path_count > 1;
	int status =
		may_split || request->filter.rule ? rule_groups_find(request, &groups, error) : 0;
	const bool splits = may_split && groups.list.count > 1;

	report->request = request;
	report->selections = xcalloc(groups.list.count, sizeof(*report->selections));
	if (status)
		return status;
	if (!groups.list.count)
		return load_paths(report, request->paths, request->path_count, error);
	if (splits && !request->filter.window) {
		for (size_t i = 0; !status && i < groups.list.count; i++)
			status = load_paths(report, groups.list.items[i].paths.items,
					    groups.list.items[i].paths.count, error);
		return status;
	}
	status = load_paths(report, groups.paths.items, groups.paths.count, error);
	if (status || !splits)
		return status;
	return narrow_to_window(report, &groups, error);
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
	return 0;
}

void report_free(struct report *report)
{
	for (size_t i = 0; i < report->count; i++)
		selection_free(&report->selections[i]);
	free(report->selections);
}

int report_write(const struct report_request *request, FILE *out, struct error *error)
{
	auto_with(report_free) struct report report = {0};

	return report_load(request, &report, error) ?: report_render(&report, out, error);
}
