#include "report/load/catalog.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/text.h"
#include "capture/file.h"
#include "capture/peek.h"
#include "os/clock.h"
#include "report/common/words.h"

/* A window is stored once its end is known, which may be after a rotation. */
#define MAX_STORING_DELAY_NS (120 * NS_PER_S)
/* Smaller files are no captures, and those of /proc and /sys are best left unread. */
#define LEAST_CAPTURE_BYTES 8192
#define RULES_NAMED 20

void catalog_skip(struct catalog *catalog, const char *path, int status, const struct error *why)
{
	auto_free char *name = xstrdup(path);
	size_t left = 0;

	if (!catalog->first_failure) {
		catalog->first_failure = status;
		catalog->first_error = *why;
	}
	vec_push(&catalog->omissions->skipped,
		 (struct skipped_file){text_utf8(name), text_escape(why->text, NULL),
				       status == -ENOENT});
	vec_for_each(entry, &catalog->entries) {
		if (strcmp(entry->path, name))
			catalog->entries.items[left++] = *entry;
		else
			free(entry->path);
	}
	catalog->entries.count = left;
}

static void skip_unreadable(struct catalog *catalog, const char *path)
{
	const int cause = errno;
	struct error why;

	error_set(&why, -cause, "cannot read %s: %s%s", path, strerror(cause),
		  cause == EACCES ? "; a capture is private to the user who recorded it" : "");
	catalog_skip(catalog, path, -cause, &why);
}

void catalog_skip_deleted(struct catalog *catalog)
{
	for (size_t i = catalog->entries.count; i-- > 0;)
		if (i < catalog->entries.count && access(catalog->entries.items[i].path, F_OK) &&
		    errno == ENOENT)
			skip_unreadable(catalog, catalog->entries.items[i].path);
}

int catalog_status(const struct catalog *catalog, struct error *error)
{
	const size_t skipped = catalog->omissions->skipped.count;

	if (catalog->entries.count)
		return 0;
	if (skipped == 1)
		return error_set(error, catalog->first_failure, "%s", catalog->first_error.text);
	return error_set(error, catalog->first_failure,
			 "%zu files could not be read, and no other is left. The first: %s",
			 skipped, catalog->first_error.text);
}

static void add_entry(struct catalog *catalog, const char *path,
		      const struct capture_heading *heading)
{
	struct rule_identity identity = rule_identity_of(heading->name, heading->command);
	const struct realtime_span shown =
		capture_times_of_day(heading->started_realtime, &heading->clock_steps,
				     (struct capture_span){0, (int64_t)heading->duration_ns});
	size_t rule = catalog->rules.count;

	/* A folder's captures are mostly of the latest rule. */
	while (rule && catalog->rules.items[rule - 1].key != identity.key)
		rule--;
	if (rule) {
		rule_identity_free(&identity);
	} else {
		vec_push(&catalog->rules, identity);
		rule = catalog->rules.count;
	}
	vec_push(&catalog->entries,
		 (struct catalog_entry){xstrdup(path), rule - 1,
					capture_tag_of(heading->started_realtime,
						       heading->started_monotonic, heading->name),
					shown.from, shown.to, heading->clock_steps.all.count > 0});
}

static int read_heading(const char *path, struct capture_heading *heading, struct error *error)
{
	struct capture_reader reader;

	capture_open(&reader, path);

	sqlite3_stmt *row = capture_query(
		&reader, "SELECT (SELECT value FROM settings WHERE name = 'name'), "
			 "(SELECT value FROM settings WHERE name = 'rule'), "
			 "(SELECT value FROM settings WHERE name = 'started_realtime_ns'), "
			 "(SELECT value FROM settings WHERE name = 'started_monotonic_ns'), "
			 "(SELECT duration_ns FROM progress) AS duration_ns, "
			 "(SELECT value FROM settings WHERE name = 'clock_steps')");

	if (capture_next(&reader, row)) {
		*heading = (struct capture_heading){
			.name = capture_text(row, 0) ? xstrdup(capture_text(row, 0)) : NULL,
			.command = xstrdup(capture_text(row, 1) ?: ""),
			.started_realtime = MAX(sqlite3_column_int64(row, 2), 0),
			.started_monotonic = sqlite3_column_int64(row, 3),
			.duration_ns = capture_amount(&reader, row, 4),
		};
		/* Damage is left for the loading to find. */
		clock_steps_parse(capture_text(row, 5), &heading->clock_steps);
	}
	sqlite3_finalize(row);
	return capture_close(&reader, error);
}

/* OUTCOME and HEADING are what a peek gave. */
static void add_capture(struct catalog *catalog, const char *path, enum peek_outcome outcome,
			struct capture_heading *heading)
{
	struct error why;
	int status = 0;

	if (outcome != PEEK_READ) {
		capture_heading_free(heading);
		status = read_heading(path, heading, &why);
	}
	if (status) {
		catalog_skip(catalog, path, status, &why);
		return;
	}
	add_entry(catalog, path, heading);

	uint64_t *ended = &catalog->entries.items[catalog->entries.count - 1].ended;

	/* A rule that sees nothing seldom commits. */
	if (outcome != PEEK_READ && catalog->is_users && capture_is_being_written(path))
		*ended = MAX(*ended, clock_ns(CLOCK_REALTIME));
}

static bool is_named_as_capture(const char *name)
{
	const char *extension = strrchr(name, '.');

	return extension && !strcmp(extension, ".db");
}

/* A file of another name may be a capture too, but is not missed if it is none. */
static void add_found_file(struct catalog *catalog, const char *path, const struct dirent *file)
{
	const bool is_expected = is_named_as_capture(file->d_name);
	struct stat info;

	if (!is_expected && capture_is_side_file(file->d_name))
		return;
	if ((!is_expected || file->d_type != DT_REG) &&
	    (stat(path, &info) || !S_ISREG(info.st_mode) ||
	     (!is_expected && (info.st_size < LEAST_CAPTURE_BYTES || access(path, R_OK)))))
		return;

	auto_with(capture_heading_free) struct capture_heading heading;
	const enum peek_outcome outcome = capture_peek(path, &heading);

	if (is_expected || outcome != PEEK_FOREIGN)
		add_capture(catalog, path, outcome, &heading);
}

/* Links to folders are not followed, since they may lead in a circle. */
static bool is_subfolder(const char *path, const struct dirent *entry)
{
	struct stat info;

	return entry->d_type == DT_UNKNOWN ? !lstat(path, &info) && S_ISDIR(info.st_mode)
					   : entry->d_type == DT_DIR;
}

static int is_not_dots(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") && strcmp(entry->d_name, "..");
}

static int by_name(const struct dirent **left, const struct dirent **right)
{
	return strcmp((*left)->d_name, (*right)->d_name);
}

static void add_folder(struct catalog *catalog, const char *folder)
{
	auto_free struct dirent **entries = NULL;
	const int count = scandir(folder, &entries, is_not_dots, by_name);
	const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";

	if (count < 0)
		skip_unreadable(catalog, folder);
	for (int i = 0; i < count; i++) {
		auto_free struct dirent *entry = entries[i];
		auto_free char *path = xasprintf("%s%s%s", folder, slash, entry->d_name);

		if (is_subfolder(path, entry))
			add_folder(catalog, path);
		else
			add_found_file(catalog, path, entry);
	}
}

/* A shell's pattern may have matched it just before the daemon deleted it. Else it is a slip. */
static bool may_have_been_deleted(const char *path)
{
	return !fnmatch("*[0-9]T[0-9]*Z-*.db", basename(path), 0);
}

static int add_path(struct catalog *catalog, const char *path, struct error *error)
{
	auto_with(capture_heading_free) struct capture_heading heading = {0};
	struct stat info;
	const int cause = stat(path, &info) ? errno : 0;

	if (cause == ENOENT && !may_have_been_deleted(path))
		return error_set(error, -ENOENT, "cannot read %s: %s", path, strerror(cause));
	if (!catalog->is_users || cause || !(S_ISDIR(info.st_mode) || S_ISREG(info.st_mode)))
		add_capture(catalog, path, PEEK_UNSURE, &heading);
	else if (S_ISDIR(info.st_mode))
		add_folder(catalog, path);
	else
		add_capture(catalog, path, capture_peek(path, &heading), &heading);
	return 0;
}

typedef bool entry_test(const struct catalog *catalog, const struct catalog_entry *entry,
			const struct report_filter *filter);

/* Keeps the entries that pass. If none does, it keeps all, and returns false. */
static bool keep_only(struct catalog *catalog, entry_test *passes,
		      const struct report_filter *filter)
{
	auto_free bool *passed = xcalloc(catalog->entries.count, sizeof(*passed));
	bool any = false;
	size_t left = 0;

	for (size_t i = 0; i < catalog->entries.count; i++)
		any |= passed[i] = passes(catalog, &catalog->entries.items[i], filter);
	if (!any)
		return false;
	for (size_t i = 0; i < catalog->entries.count; i++) {
		if (passed[i])
			catalog->entries.items[left++] = catalog->entries.items[i];
		else
			free(catalog->entries.items[i].path);
	}
	catalog->entries.count = left;
	return true;
}

static void keep_one(struct catalog *catalog, const struct catalog_entry *chosen)
{
	vec_for_each(entry, &catalog->entries)
		if (entry != chosen)
			free(entry->path);
	catalog->entries.items[0] = *chosen;
	catalog->entries.count = 1;
}

static bool is_of_rule(const struct catalog *catalog, const struct catalog_entry *entry,
		       const struct report_filter *filter)
{
	return rule_is_called(&catalog->rules.items[entry->rule], filter->rule);
}

static int choose_rule(struct catalog *catalog, const struct report_filter *filter,
		       struct error *error)
{
	if (keep_only(catalog, is_of_rule, filter))
		return 0;

	auto_free char *names = xstrdup("");

	for (size_t i = 0; i < MIN(catalog->rules.count, RULES_NAMED); i++) {
		const struct rule_identity *rule = &catalog->rules.items[i];
		auto_free char *before = names;
		auto_free char *name = text_escape(rule->name ?: rule->triggers, NULL);

		names = xasprintf("%s%s%s", before, i ? ", " : "", name);
	}
	return error_set(
		error, -EINVAL,
		"no capture is of the rule '%s'; --rule takes a name or a trigger of: %s%s",
		filter->rule, names, catalog->rules.count > RULES_NAMED ? ", ..." : "");
}

/* Of copies of one capture, the longest. */
static int choose_by_uid(struct catalog *catalog, const struct report_filter *filter,
			 struct error *error)
{
	const struct catalog_entry *longest = NULL;

	vec_for_each(entry, &catalog->entries)
		if (!strcmp(entry->tag.text, filter->capture.text) &&
		    (!longest || entry->ended > longest->ended))
			longest = entry;
	if (!longest)
		return error_set(error, -EINVAL,
				 "none of these captures has the window %s; name the folder that "
				 "holds its capture, unless the daemon has deleted that%s%s",
				 window_uid_of(filter->capture, filter->window).text,
				 catalog->first_failure ? ". It may be this one: " : "",
				 catalog->first_error.text);
	keep_one(catalog, longest);
	return 0;
}

static uint64_t distance_of(const struct catalog_entry *entry, const struct report_range *range)
{
	if (entry->started > range->to)
		return entry->started - range->to;
	return range->from > entry->ended ? range->from - entry->ended : 0;
}

/* A failure, and a clock that has stepped, are left to the loading. */
static bool holds_window_in(const struct catalog_entry *entry, const struct report_range *range)
{
	struct capture_reader reader;
	struct error unheard;

	if (entry->has_clock_steps)
		return true;
	capture_open(&reader, entry->path);

	sqlite3_stmt *row = capture_query(
		&reader,
		"SELECT 1 FROM windows WHERE start_ns + duration_ns > ? AND start_ns <= ?");

	if (row) {
		sqlite3_bind_int64(row, 1, (int64_t)(range->from - entry->started));
		sqlite3_bind_int64(row, 2, (int64_t)(range->to - entry->started));
	}

	const bool found = capture_next(&reader, row);

	sqlite3_finalize(row);
	return capture_close(&reader, &unheard) || found;
}

static bool is_in_range(const struct catalog *catalog, const struct catalog_entry *entry,
			const struct report_filter *filter)
{
	const struct report_range *range = &filter->range;

	(void)catalog;
	if (entry->started < range->to)
		return entry->ended > range->from ||
		       (entry->ended + NS_PER_S > range->from && holds_window_in(entry, range));
	return distance_of(entry, range) < MAX_STORING_DELAY_NS && holds_window_in(entry, range);
}

static char *coverage_in_words(const struct catalog *catalog, const struct report_range *range)
{
	uint64_t first = UINT64_MAX;
	uint64_t last = 0;
	uint64_t before = 0;
	uint64_t after = UINT64_MAX;

	vec_for_each(entry, &catalog->entries) {
		first = MIN(first, entry->started);
		last = MAX(last, entry->ended);
		if (entry->started < range->to)
			before = MAX(before, entry->ended);
		else
			after = MIN(after, entry->started);
	}

	auto_free char *asked = range_in_words(range->from, range->to);
	auto_free char *covered = range_in_words(first, last);
	auto_free char *gap = before && after < UINT64_MAX ? range_in_words(before, after) : NULL;

	return xasprintf("No capture covers the time %s. %s %s%s%s.", asked,
			 catalog->entries.count > 1 ? "The captures run" : "The only one runs",
			 covered, gap ? ", with a gap " : "", gap ?: "");
}

static const char *title_of(const struct catalog *catalog, const struct catalog_entry *entry)
{
	const struct rule_identity *rule = &catalog->rules.items[entry->rule];

	return rule->name ?: rule->triggers;
}

static void list_rules(const struct catalog *catalog, struct string_list *titles)
{
	vec_for_each(entry, &catalog->entries)
		if ((entry == catalog->entries.items || entry->rule != entry[-1].rule) &&
		    !string_list_has(titles, title_of(catalog, entry)))
			vec_push(&titles->all, xstrdup(title_of(catalog, entry)));
}

static void choose_range(struct catalog *catalog, const struct report_filter *filter)
{
	const struct catalog_entry *nearest = catalog->entries.items;
	auto_with(string_list_free) struct string_list all = {0};
	auto_with(string_list_free) struct string_list present = {0};

	list_rules(catalog, &all);
	if (keep_only(catalog, is_in_range, filter)) {
		list_rules(catalog, &present);
		vec_for_each(title, &all.all)
			if (!string_list_has(&present, *title))
				vec_push(&catalog->omissions->absent_rules.all,
					 text_escape(*title, NULL));
		return;
	}
	catalog->omissions->uncovered = coverage_in_words(catalog, &filter->range);
	vec_for_each(entry, &catalog->entries)
		if (distance_of(entry, &filter->range) < distance_of(nearest, &filter->range))
			nearest = entry;
	keep_one(catalog, nearest);
}

int catalog_find(const struct report_request *request, struct report_omissions *omissions,
		 struct catalog *catalog, struct error *error)
{
	const struct report_filter *filter = &request->filter;
	int status = 0;

	catalog->omissions = omissions;
	catalog->is_users = request->from_user;
	for (size_t i = 0; !status && i < request->path_count; i++)
		status = add_path(catalog, request->paths[i], error);
	if (status)
		return status;
	catalog->may_skip =
		request->from_user && catalog->entries.count + omissions->skipped.count > 1;
	if (catalog->first_failure && !catalog->may_skip)
		return error_set(error, catalog->first_failure, "%s", catalog->first_error.text);
	if (!catalog->entries.count && !catalog->first_failure)
		return error_set(error, -EINVAL, "there is no capture in or below %s%s",
				 request->paths[0],
				 request->path_count > 1 ? " or the others" : "");
	status = catalog_status(catalog, error);
	if (!status && filter->rule)
		status = choose_rule(catalog, filter, error);
	if (!status && *filter->capture.text)
		status = choose_by_uid(catalog, filter, error);
	if (!status && filter->range.to && filter->range.clock == CLOCK_REALTIME)
		choose_range(catalog, filter);
	return status;
}

void catalog_free(struct catalog *catalog)
{
	vec_for_each(entry, &catalog->entries)
		free(entry->path);
	vec_for_each(rule, &catalog->rules)
		rule_identity_free(rule);
	vec_free(&catalog->entries);
	vec_free(&catalog->rules);
}
