#include "report/model.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/order.h"
#include "base/text.h"
#include "report/load.h"
#include "report/overlap.h"

#define MAX_TOTAL (1ULL << 62)

uint64_t load_amount(struct loader *loader, sqlite3_stmt *query, int column)
{
	const uint64_t amount = capture_amount(&loader->reader, query, column);

	if (loader->total + amount > MAX_TOTAL) {
		capture_damaged(&loader->reader, "its times or weights add up to centuries");
		return 0;
	}
	loader->total += amount;
	return amount;
}

static int load_capture(struct loader *loader, const char *path, struct error *error)
{
	struct model *model = loader->model;
	char *raw_path = text_utf8(path);

	loader->capture = model->captures.count;
	vec_push(&model->strings, raw_path);
	vec_push(&model->captures,
		 (struct model_capture){.path = load_string(loader, path), .raw_path = raw_path});
	capture_open(&loader->reader, path);
	load_summary(loader);
	load_windows(loader);
	for (int i = 0; i < LOOKUP_COUNT; i++) {
		sqlite3_finalize(take(loader->lookups[i]));
		map_free(&loader->known[i]);
	}
	map_free(&loader->events);
	map_free(&loader->windows);
	return capture_close(&loader->reader, error);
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

static void put_baseline_last(struct model *model)
{
	const size_t count = model->windows.count;
	auto_free struct model_window *before = take(model->windows.items);
	auto_free uint32_t *moved_to = xcalloc(count + 1, sizeof(*moved_to));

	vec_free(&model->windows);
	for (int baseline = 0; baseline <= 1; baseline++) {
		model->kept_count = model->windows.count;
		for (size_t i = 0; i < count; i++) {
			if (before[i].baseline != baseline)
				continue;
			moved_to[i] = model->windows.count;
			vec_push(&model->windows, before[i]);
		}
	}
	vec_for_each(sample, &model->samples)
		sample->window = moved_to[sample->window];
	vec_for_each(wait, &model->waits)
		wait->window = moved_to[wait->window];
}

static int compare_samples(const void *left, const void *right)
{
	const struct model_sample *a = left;
	const struct model_sample *b = right;

	return order(a->window, b->window) ?: order(a->time, b->time);
}

static int compare_waits(const void *left, const void *right)
{
	const struct model_wait *a = left;
	const struct model_wait *b = right;

	return order(a->window, b->window) ?: order(a->start, b->start);
}

static void extend(struct model_span *span, size_t index)
{
	if (!span->count++)
		span->first = index;
}

static void group_by_window(struct model *model)
{
	bool sorted = true;

	/* They mostly are, and there may be millions. */
	for (size_t i = 1; sorted && i < model->samples.count; i++)
		sorted = compare_samples(&model->samples.items[i - 1], &model->samples.items[i]) <=
			 0;
	if (!sorted)
		vec_sort(&model->samples, compare_samples);
	vec_sort(&model->waits, compare_waits);
	for (size_t i = 0; i < model->samples.count; i++)
		extend(&model->windows.items[model->samples.items[i].window].samples, i);
	for (size_t i = 0; i < model->waits.count; i++)
		extend(&model->windows.items[model->waits.items[i].window].waits, i);
}

static bool has_wall_time(const struct model *model)
{
	vec_for_each(window, &model->windows) {
		const uint32_t clock = model->captures.items[window->capture].clock;

		if (window->scope == PG_SCOPE_THREAD ||
		    (clock != MODEL_NONE && model->events.items[clock].is_time))
			return true;
	}
	return false;
}

int model_load(const struct report_request *request, struct model *model, struct error *error)
{
	struct loader loader = {.request = request, .model = model};
	struct map files = {0};
	int status = 0;

	*model = (struct model){.event = MODEL_NONE,
				.one_event = request->event != NULL,
				.one_window = request->window != 0};
	for (size_t i = 0; !status && i < request->path_count; i++)
		if (!seen_before(&files, request->paths[i]))
			status = load_capture(&loader, request->paths[i], error);
	if (loader.uneven_windows) {
		auto_free char *notice = xasprintf("the times of %zu windows did not add up to "
						   "their durations, and were adjusted",
						   loader.uneven_windows);

		load_notice(&loader, notice);
	}
	report_progress(request, "reading", 1, 1);
	map_free(&files);
	for (int i = 0; i < SHARED_COUNT; i++)
		map_free(&loader.shared[i]);
	status = status ?: check_event(request, model, error) ?: check_window(request, model, error);
	if (status)
		return status;
	if (!request->event && model->samples.count && !has_wall_time(model))
		model->event = 0;
	put_baseline_last(model);
	pass_on_shared_samples(model);
	group_by_window(model);
	return 0;
}

void model_free(struct model *model)
{
	vec_for_each(capture, &model->captures)
		vec_free(&capture->triggers);
	vec_for_each(string, &model->strings)
		free(*string);
	vec_free(&model->captures);
	vec_free(&model->events);
	vec_free(&model->notices);
	vec_free(&model->windows);
	vec_free(&model->samples);
	vec_free(&model->waits);
	vec_free(&model->counts);
	vec_free(&model->threads);
	vec_free(&model->comms);
	vec_free(&model->labels);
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
