#include "report/load/load.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capture/file.h"
#include "report/format.h"
#include "report/load/before.h"
#include "report/load/filter.h"
#include "report/load/narrow.h"
#include "report/load/summary.h"
#include "report/load/sums.h"
#include "report/load/survey.h"

static int add_capture(struct loader *loader, const char *path, struct error *error)
{
	struct selection *selection = loader->selection;
	/* Before the snapshot, since a writer lets go only after its last commit. */
	const bool is_live = loader->request.from_user && capture_is_being_written(path);

	vec_push(&loader->files, (struct loaded_file){.path = xstrdup(path)});
	loader_open(loader, selection->captures.count);
	selection->allowance->capture_bytes += loader->reader.size;

	auto_free char *raw_path = text_utf8(path);

	vec_push(&selection->captures,
		 (struct report_capture){.path = load_string(loader, path),
					 .raw_path = load_label(loader, raw_path),
					 .is_live = is_live});
	load_summary(loader);
	load_survey(loader);
	load_narrowed(loader);
	return loader_status(loader, error);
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

static int check_event(const struct report_request *request, const struct selection *selection,
		       struct error *error)
{
	if (!request->event || selection->event != NO_INDEX || !selection->captures.count)
		return 0;

	auto_free char *names = xstrdup("");

	vec_for_each(event, &selection->events) {
		auto_free char *before = names;

		names = xasprintf("%s%s%s", before, *before ? ", " : "", event->name);
	}
	return error_set(error, -EINVAL, "no event '%s' was sampled; %s has: %s", request->event,
			 selection->captures.items[0].path, names);
}

static int check_window(const struct report_request *request, const struct selection *selection,
			struct error *error)
{
	const struct report_capture *captures = selection->captures.items;
	const struct report_window *windows = selection->windows.items;

	if (!request->filter.window || selection->windows.count == 1)
		return 0;
	if (selection->windows.count)
		return error_set(
			error, -EINVAL,
			"both %s and %s have a window %ld; give --window the uid of the one "
			"that you mean, such as %s or %s, or name only its capture",
			captures[windows[0].capture].path, captures[windows[1].capture].path,
			request->filter.window, uid_of(selection, &windows[0]).text,
			uid_of(selection, &windows[1]).text);
	return error_set(error, -EINVAL,
			 "there is no kept window %ld in %s%s; '--format json' lists them all",
			 request->filter.window,
			 selection->captures.count == 1 ? captures[0].path : "these captures",
			 filter_narrows(&request->filter) ? " that the other options choose" : "");
}

int selection_load(const struct report_request *request, struct allowance *allowance,
		   struct selection *selection, struct error *error)
{
	struct loader *loader = xcalloc(1, sizeof(*loader));
	struct map files = {0};
	int status = 0;

	loader->request = *request;
	loader->selection = selection;
	loader->capture = NO_INDEX;
	*selection = (struct selection){.filter = request->filter,
					.event = NO_INDEX,
					.one_event = request->event != NULL,
					.one_window = request->filter.window != 0,
					.with_causes = request->follow || !request->format ||
						       !request->format->only_stacks ||
						       request->format->needs_causes,
					.with_before = request->before,
					.allowance = allowance,
					.loader = loader};
	for (size_t i = 0; !status && i < request->path_count; i++)
		if (!seen_before(&files, request->paths[i]))
			status = add_capture(loader, request->paths[i], error);
	map_free(&files);
	if (!status)
		status = check_event(request, selection, error);
	if (status)
		return status;
	settle_endings(loader);
	status = load_sums(loader, selection->one_window, error);
	if (!status)
		status = check_window(request, selection, error) ?: before_check(loader, error);
	loader->is_loaded = true;
	if (loader->uneven_windows && !status) {
		auto_free char *notice = xasprintf("the times of %zu windows did not add up to "
						   "their durations, and were adjusted",
						   loader->uneven_windows);

		load_notice(loader, notice);
	}
	return status;
}

const char *selection_failed_path(const struct selection *selection)
{
	return selection->loader->failed_path;
}

void selection_hold_no_file(struct selection *selection)
{
	selection->loader->holds_no_file = true;
	loader_rest(selection->loader);
}

void selection_free(struct selection *selection)
{
	if (selection->loader)
		loader_free(selection->loader);
	for (int i = 0; i < EXCLUSION_COUNT; i++)
		for (size_t j = 0; j < selection->totals.rankings[i].count; j++)
			free((char *)selection->totals.rankings[i].longest[j].raw_label);
	vec_for_each(capture, &selection->captures) {
		vec_free(&capture->triggers);
		clock_steps_free(&capture->clock_steps);
	}
	vec_for_each(string, &selection->strings)
		free(*string);
	map_free(&selection->sum_indexes);
	vec_free(&selection->captures);
	vec_free(&selection->rules);
	vec_free(&selection->events);
	vec_free(&selection->notices);
	vec_free(&selection->listeners);
	vec_free(&selection->unpaired);
	vec_free(&selection->sums);
	vec_free(&selection->before.sums);
	vec_free(&selection->windows);
	vec_free(&selection->samples);
	vec_free(&selection->waits);
	vec_free(&selection->parts);
	vec_free(&selection->comms);
	vec_free(&selection->resources);
	vec_free(&selection->links);
	vec_free(&selection->turns);
	vec_free(&selection->quotas);
	vec_free(&selection->count_names);
	vec_free(&selection->data_mappings);
	vec_free(&selection->stacks);
	vec_free(&selection->stack_locations);
	vec_free(&selection->locations);
	vec_free(&selection->frames);
	vec_free(&selection->modules);
	vec_free(&selection->paths);
	vec_free(&selection->path_functions);
	vec_free(&selection->functions);
	vec_free(&selection->strings);
}
