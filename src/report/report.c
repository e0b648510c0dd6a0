#include "report/report.h"

#include <string.h>
#include <strings.h>

#include "report/format.h"
#include "report/common/notes.h"
#include "report/load/rules.h"
#include "report/common/words.h"

static const struct report_format formats[] = {
	{
		.name = "text",
		.extensions = ".txt ",
		.help = "how many windows, how slow, and where their time went",
		.write_apart = text_write,
	},
	{
		.name = "json",
		.extensions = ".json ",
		.help = "the summary and every kept window, for scripts",
		.write = json_write,
	},
	{
		.name = "folded",
		.extensions = ".folded .collapsed ",
		.help = "one line for each stack, for flame graph tools",
		.only_stacks = true,
		.write = folded_write,
	},
	{
		.name = "html",
		.extensions = ".html .htm ",
		.help = "one offline page, with a flame graph",
		.needs_rows = true,
		.write_apart = html_write,
	},
	{
		.name = "pprof",
		.extensions = ".pb.gz .pprof .pprof.gz .pb ",
		.help = "for pprof, Parca and Pyroscope",
		.binary = true,
		.only_stacks = true,
		.write = pprof_write,
	},
	{
		.name = "perf",
		.extensions = ".data .perf ",
		.help = "perf.data, for perf report, annotate and script, and samply",
		.binary = true,
		.only_stacks = true,
		.write = perf_data_write,
	},
};

const struct report_format *report_format_at(size_t index)
{
	return index < ARRAY_SIZE(formats) ? &formats[index] : NULL;
}

const struct report_format *report_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++)
		if (!strcasecmp(formats[i].name, name))
			return &formats[i];
	return NULL;
}

const struct report_format *report_format_of_path(const char *path)
{
	const size_t length = strlen(path);

	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		for (const char *extension = formats[i].extensions; *extension;) {
			const size_t size = strcspn(extension, " ");

			if (length >= size && !strncasecmp(path + length - size, extension, size))
				return &formats[i];
			extension += size + 1;
		}
	}
	return NULL;
}

void report_progress(const struct report_request *request, const char *step, size_t done,
		     size_t all)
{
	if (request->progress)
		request->progress->update(request->progress, step,
					  done < all ? (double)done / (double)all : 1);
}

static void warn_of_gaps(const struct model *model, FILE *out)
{
	auto_with(notes_free) struct notes notes = notes_of(model);
	auto_free char *reason = why_empty(model);

	if (reason)
		fprintf(out, "perfgate: no window was kept. %s\n", reason);
	if (model->rules.count > 1)
		fprintf(out,
			"perfgate: warning: the stacks of %zu rules are merged; --rule picks one\n",
			model->rules.count);
	vec_for_each(quota, &model->quotas) {
		auto_free char *words = quota_in_words(quota);

		fprintf(out, "perfgate: throttled: %s\n", words);
	}
	vec_for_each(note, &notes.list)
		if (note->gravity != NOTE_REMARK)
			fprintf(out, "perfgate: warning: %s\n", note->text);
}

static int add_model(struct report *report, struct report_request request, const char *const *paths,
		     size_t path_count, struct error *error)
{
	request.paths = paths;
	request.path_count = path_count;
	return model_load(&request, &report->allowance, &report->models[report->count++], error);
}

/* Only the rule of the window that REPORT holds is shown with it. */
static int narrow_to_window(struct report *report, const struct report_request *request,
			    const struct rule_groups *groups, struct error *error)
{
	const struct model *all = report->models;
	/* Groups and rules are both in the order of their first capture. */
	const uint32_t rule = all->captures.items[all->windows.items[0].capture].rule;

	if (rule >= groups->list.count)
		return 0;

	const struct rule_group *group = &groups->list.items[rule];

	model_free(&report->models[--report->count]);
	report->allowance = (struct allowance){0};
	return add_model(report, *request, group->paths.items, group->paths.count, error);
}

int report_load(const struct report_request *request, struct report *report, struct error *error)
{
	auto_with(rule_groups_free) struct rule_groups groups = {0};
	const bool may_split = request->format->write_apart && request->path_count > 1;
	int status = may_split || request->rule ? rule_groups_find(request, &groups, error) : 0;
	const bool splits = may_split && groups.list.count > 1;

	report->models = xcalloc(groups.list.count, sizeof(*report->models));
	if (status)
		return status;
	if (!groups.list.count)
		return add_model(report, *request, request->paths, request->path_count, error);
	if (!splits || request->window) {
		status = add_model(report, *request, groups.paths.items, groups.paths.count, error);
		return status || !splits ? status
					 : narrow_to_window(report, request, &groups, error);
	}
	vec_for_each(group, &groups.list)
		status = status
				 ?: add_model(report, *request, group->paths.items,
					      group->paths.count, error);
	return status;
}

int report_render(const struct report *report, const struct report_request *request, FILE *out,
		  struct error *error)
{
	const struct report_format *format = request->format;
	const int status = format->write_apart ? format->write_apart(report->models, report->count,
								     request, out, error)
					       : format->write(report->models, request, out, error);

	if (status)
		return status;
	if (fflush(out) || ferror(out))
		return error_errno(error, "cannot write the report");
	report_progress(request, "writing", 1, 1);
	if (format->only_stacks && request->warnings)
		warn_of_gaps(report->models, request->warnings);
	return 0;
}

void report_free(struct report *report)
{
	for (size_t i = 0; i < report->count; i++)
		model_free(&report->models[i]);
	free(report->models);
}

int report_write(const struct report_request *request, FILE *out, struct error *error)
{
	auto_with(report_free) struct report report = {0};

	return report_load(request, &report, error) ?: report_render(&report, request, out, error);
}
