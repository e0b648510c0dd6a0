#include "report/report.h"

#include <string.h>
#include <strings.h>

#include "report/formats.h"
#include "report/notes.h"

static const struct report_format formats[] = {
	{
		.name = "text",
		.extensions = ".txt ",
		.help = "how many windows, how slow, and where their time went",
		.write = text_write,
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
		.write = html_write,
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
	auto_free char *reason = model->kept_count ? NULL : why_empty(model);

	if (reason)
		fprintf(out, "perfgate: no window was kept. %s\n", reason);
	vec_for_each(note, &notes.list)
		if (note->is_warning)
			fprintf(out, "perfgate: warning: %s\n", note->text);
}

int model_write(const struct model *model, const struct report_request *request, FILE *out,
		struct error *error)
{
	const int status = request->format->write(model, request, out, error);

	if (status)
		return status;
	if (fflush(out) || ferror(out))
		return error_errno(error, "cannot write the report");
	report_progress(request, "writing", 1, 1);
	if (request->format->only_stacks && request->warnings)
		warn_of_gaps(model, request->warnings);
	return 0;
}

int report_write(const struct report_request *request, FILE *out, struct error *error)
{
	auto_with(model_free) struct model model;

	return model_load(request, &model, error) ?: model_write(&model, request, out, error);
}
