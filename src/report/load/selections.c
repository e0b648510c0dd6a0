#include "report/load/selections.h"

#include <errno.h>
#include <string.h>

#include "report/load/catalog.h"
#include "report/load/load.h"

void selections_free(struct report *report)
{
	for (size_t i = 0; i < report->count; i++)
		selection_free(&report->selections[i]);
	free(take(report->selections));
	report->count = 0;
	report->allowance = (struct allowance){0};
}

static int add_selection(struct report *report, const char *const *paths, size_t path_count,
			 struct error *error)
{
	struct selection *selection = &report->selections[report->count++];
	struct report_request request = *report->request;

	request.paths = paths;
	request.path_count = path_count;

	const int status = selection_load(&request, &report->allowance, selection, error);

	selection->omissions = &report->omissions;
	selection->is_first = report->count == 1;
	return status;
}

/* RULE is one of the catalog's, or NO_INDEX for all. */
static int add_rule(struct report *report, const struct catalog *catalog, uint32_t rule,
		    struct error *error)
{
	VEC(const char *) paths = {0};

	vec_for_each(entry, &catalog->entries)
		if (rule == NO_INDEX || entry->rule == rule)
			vec_push(&paths, entry->path);

	const int status = paths.count ? add_selection(report, paths.items, paths.count, error) : 0;

	vec_free(&paths);
	return status;
}

static int add_rules_apart(struct report *report, const struct catalog *catalog,
			   struct error *error)
{
	int status = 0;

	for (uint32_t rule = 0; !status && rule < catalog->rules.count; rule++) {
		status = add_rule(report, catalog, rule, error);
		for (size_t i = 0; !status && report->count > 1 && i < report->count; i++)
			selection_hold_no_file(&report->selections[i]);
	}
	return status;
}

static void start_over(struct report *report, size_t most)
{
	selections_free(report);
	report->selections = xcalloc(most, sizeof(*report->selections));
}

static uint32_t rule_of_window(const struct selection *selection, const struct catalog *catalog)
{
	const struct report_capture *capture =
		&selection->captures.items[selection->windows.items[0].capture];

	vec_for_each(entry, &catalog->entries)
		if (!strcmp(entry->tag.text, capture->tag.text))
			return entry->rule;
	return NO_INDEX;
}

static int load_catalog(struct report *report, const struct catalog *catalog, struct error *error)
{
	const struct report_request *request = report->request;

	start_over(report, catalog->rules.count);
	if (request->format->rules_apart && !request->filter.window)
		return add_rules_apart(report, catalog, error);

	const int status = add_rule(report, catalog, NO_INDEX, error);

	if (status || !request->format->rules_apart || only_rule(report->selections))
		return status;

	/* A window is shown with its own rule alone. */
	const uint32_t rule = rule_of_window(report->selections, catalog);

	start_over(report, 1);
	return add_rule(report, catalog, rule, error);
}

/* The capture that the latest failure is due to, or NULL. */
static const char *unreadable_path(const struct report *report, int status)
{
	/* The memory limit is for all of them together. */
	if (!status || status == -EFBIG)
		return NULL;
	return selection_failed_path(&report->selections[report->count - 1]);
}

static void try_each_alone(struct report *report, struct catalog *catalog)
{
	for (size_t i = 0; i < catalog->entries.count;) {
		const char *path = catalog->entries.items[i].path;
		struct error why;

		start_over(report, 1);

		const int status = add_selection(report, &path, 1, &why);

		if (unreadable_path(report, status))
			catalog_skip(catalog, path, status, &why);
		else
			i++;
	}
}

/* Damage may show only after part of a capture has been summed, so each failure starts anew. */
static int load_readable(struct report *report, struct catalog *catalog, struct error *error)
{
	for (size_t damaged = 0;;) {
		const int status = load_catalog(report, catalog, error);
		const char *path = unreadable_path(report, status);

		if (!path || !catalog->may_skip)
			return status;
		catalog_skip(catalog, path, status, error);
		catalog_skip_deleted(catalog);
		/* There may be many more, and one pass finds them all. */
		if (status != -ENOENT && ++damaged == 2)
			try_each_alone(report, catalog);
		if (!catalog->entries.count)
			return catalog_status(catalog, error);
	}
}

int selections_load(struct report *report, struct error *error)
{
	const struct report_request *request = report->request;
	auto_with(catalog_free) struct catalog catalog = {0};

	if (request->from_user || request->filter.rule ||
	    (request->format->rules_apart && request->path_count > 1))
		return catalog_find(request, &report->omissions, &catalog, error)
			       ?: load_readable(report, &catalog, error);
	start_over(report, 1);
	return add_selection(report, request->paths, request->path_count, error);
}
