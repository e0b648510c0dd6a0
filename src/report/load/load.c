#include "report/common/selection.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/text.h"
#include "report/load/loader.h"
#include "report/common/shares.h"

#define MAX_TOTAL (1ULL << 62)

uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column)
{
	const uint64_t amount = capture_amount(&loader->reader, query, column);

	if (loader->is_loaded)
		return amount;
	if (loader->total + amount > MAX_TOTAL) {
		capture_damaged(&loader->reader, "its times or weights add up to centuries");
		return 0;
	}
	loader->total += amount;
	return amount;
}

void load_charge(struct loader *loader, size_t bytes)
{
	struct capture_reader *reader = &loader->reader;
	struct allowance *allowance = loader->model->allowance;

	if (!allowance_take(allowance, bytes) && !reader->failure)
		reader->failure = allowance_refuse(allowance, reader->path, &reader->error);
}

static int close_capture(struct loader *loader, struct error *error)
{
	if (loader->capture == MODEL_NONE)
		return 0;
	for (int i = 0; i < LOOKUP_COUNT; i++) {
		sqlite3_finalize(take(loader->lookups[i]));
		map_free(&loader->known[i]);
	}
	memset(loader->threads, 0, sizeof(loader->threads));
	loader->model->allowance->used -= loader->known_bytes;
	loader->known_bytes = 0;
	loader->capture = MODEL_NONE;
	return capture_close(&loader->reader, error);
}

/* One is open at a time, since there may be thousands. It stays open until another is needed. */
static void open_capture(struct loader *loader, uint32_t capture)
{
	struct error already_told;

	close_capture(loader, &already_told);
	loader->capture = capture;
	capture_open(&loader->reader, loader->files.items[capture].path);
}

static int status_of(struct loader *loader, struct error *error)
{
	return loader->reader.failure ? close_capture(loader, error) : 0;
}

static int add_capture(struct loader *loader, const char *path, struct error *error)
{
	struct model *model = loader->model;

	vec_push(&loader->files, (struct source_file){.path = xstrdup(path)});
	open_capture(loader, model->captures.count);
	model->allowance->capture_bytes += loader->reader.size;

	auto_free char *raw_path = text_utf8(path);

	vec_push(&model->captures,
		 (struct model_capture){.path = load_string(loader, path),
					.raw_path = load_label(loader, raw_path)});
	load_summary(loader);
	load_survey(loader);
	return status_of(loader, error);
}

static void reopen_capture(struct loader *loader, uint32_t capture)
{
	struct capture_reader *reader = &loader->reader;

	open_capture(loader, capture);

	auto_finalize sqlite3_stmt *start = capture_query(
		reader, "SELECT max(value, 0) FROM settings WHERE name = 'started_realtime_ns'");

	if (capture_next(reader, start) &&
	    (uint64_t)sqlite3_column_int64(start, 0) !=
		    loader->model->captures.items[capture].started_realtime)
		reader->failure =
			error_set(&reader->error, -ESTALE,
				  "%s was replaced while it was read; try again", reader->path);
}

int model_scan(const struct model *model, struct row_visitor *visitor, struct error *error)
{
	struct loader *loader = model->loader;
	int status = 0;

	for (uint32_t capture = 0; !status && capture < model->captures.count; capture++) {
		if (loader->capture != capture)
			reopen_capture(loader, capture);
		load_rows(loader, visitor);
		status = status_of(loader, error);
	}
	report_progress(&loader->request, "reading", 1, 1);
	return status;
}

/* Overlapping shell patterns name a file twice, and it must not count twice. */
static bool seen_before(struct map *files, const char *path)
{
	struct stat file;
	uint64_t unused;

	if (stat(path, &file))
		return false;

	const uint64_t key = hash_mix(hash_mix(0, file.st_dev), file.st_ino);
	const bool seen = numbers_get(files, key, &unused);

	numbers_put(files, key, 0);
	return seen;
}

static int check_event(const struct report_request *request, const struct model *model,
		       struct error *error)
{
	if (!request->event || model->event != MODEL_NONE || !model->captures.count)
		return 0;

	auto_free char *names = xstrdup("");

	vec_for_each(event, &model->events) {
		auto_free char *before = names;

		names = xasprintf("%s%s%s", before, *before ? ", " : "", event->name);
	}
	return error_set(error, -EINVAL, "no event '%s' was sampled; %s has: %s", request->event,
			 model->captures.items[0].path, names);
}

static int check_window(const struct report_request *request, const struct model *model,
			struct error *error)
{
	const struct model_capture *captures = model->captures.items;
	const struct model_window *windows = model->windows.items;

	if (!request->window || model->windows.count == 1)
		return 0;
	if (model->windows.count)
		return error_set(
			error, -EINVAL,
			"both %s and %s have a window %ld; name only the capture that you mean",
			captures[windows[0].capture].path, captures[windows[1].capture].path,
			request->window);
	return error_set(
		error, -EINVAL, "there is no kept window %ld in %s; '--format json' lists them all",
		request->window, model->captures.count == 1 ? captures[0].path : "these captures");
}

int model_load(const struct report_request *request, struct allowance *allowance,
	       struct model *model, struct error *error)
{
	struct loader *loader = xcalloc(1, sizeof(*loader));
	struct map files = {0};
	int status = 0;

	loader->request = *request;
	loader->model = model;
	loader->capture = MODEL_NONE;
	*model = (struct model){.event = MODEL_NONE,
				.one_event = request->event != NULL,
				.one_window = request->window != 0,
				.allowance = allowance,
				.loader = loader};
	for (size_t i = 0; !status && i < request->path_count; i++)
		if (!seen_before(&files, request->paths[i]))
			status = add_capture(loader, request->paths[i], error);
	map_free(&files);
	status = status ?: check_event(request, model, error);
	if (status)
		return status;
	settle_endings(loader);
	status = load_sums(loader, error) ?: check_window(request, model, error);
	loader->is_loaded = true;
	if (loader->uneven_windows && !status) {
		auto_free char *notice = xasprintf("the times of %zu windows did not add up to "
						   "their durations, and were adjusted",
						   loader->uneven_windows);

		load_notice(loader, notice);
	}
	return status;
}

struct trigger_side side_of(const struct model *model, uint32_t rule, bool opens)
{
	struct trigger_side side = {0};

	vec_for_each(capture, &model->captures) {
		vec_for_each(trigger, &capture->triggers) {
			if (trigger->opens != opens ||
			    (rule != MODEL_NONE && capture->rule != rule))
				continue;
			side.hits += trigger->hits;
			side.matches += trigger->matches;
			side.several |= side.text && strcmp(side.text, trigger->text);
			side.text = side.text ?: trigger->text;
		}
	}
	return side;
}

static void loader_free(struct loader *loader)
{
	struct error already_told;

	close_capture(loader, &already_told);
	for (int i = 0; i < SHARED_COUNT; i++)
		map_free(&loader->shared[i]);
	vec_for_each(file, &loader->files) {
		free(file->path);
		map_free(&file->events);
	}
	vec_free(&loader->files);
	vec_free(&loader->endings);
	free(loader);
}

void model_free(struct model *model)
{
	if (model->loader)
		loader_free(model->loader);
	for (int i = 0; i < EXCLUSION_COUNT; i++)
		for (size_t j = 0; j < model->totals.rankings[i].count; j++)
			free((char *)model->totals.rankings[i].longest[j].raw_label);
	vec_for_each(capture, &model->captures)
		vec_free(&capture->triggers);
	vec_for_each(string, &model->strings)
		free(*string);
	map_free(&model->sum_indexes);
	vec_free(&model->captures);
	vec_free(&model->rules);
	vec_free(&model->events);
	vec_free(&model->notices);
	vec_free(&model->sums);
	vec_free(&model->windows);
	vec_free(&model->samples);
	vec_free(&model->waits);
	vec_free(&model->comms);
	vec_free(&model->quotas);
	vec_free(&model->count_names);
	vec_free(&model->data_mappings);
	vec_free(&model->stacks);
	vec_free(&model->stack_locations);
	vec_free(&model->locations);
	vec_free(&model->frames);
	vec_free(&model->modules);
	vec_free(&model->paths);
	vec_free(&model->path_functions);
	vec_free(&model->functions);
	vec_free(&model->strings);
}
