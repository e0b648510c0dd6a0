#include "daemon/output_tail.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/log.h"
#include "capture/file.h"
#include "daemon/stored_captures.h"
#include "os/clock.h"
#include "report/common/words.h"

/* A file's time is coarse, and a commit shows a moment after it is written. */
#define SETTLING_NS (600 * NS_PER_MS)
/* A read can meet a capture just as it is sealed. */
#define FAILURES_TO_TELL 10

/* Of a file or folder, as `stat` shows it. A zeroed one has never been looked at. */
struct file_change {
	uint64_t version;
	uint64_t noticed;
	bool is_settled;
};

struct tailed_capture {
	struct capture_tail tail;
	struct file_change change;
	bool is_counted; /* the windows before it are accounted for */
	unsigned int failures;
};

struct tailed_rule {
	char *name;
	struct file_change change;
	struct map known;		     /* every capture that it ever listed, by a hash */
	VEC(struct tailed_capture) captures; /* those not read to their end, oldest first */
	bool has_gap;			     /* one was lost, and no later one has said how much */
};

struct output_tail {
	const struct string_list *wanted;
	struct line_style *style;
	struct string_list folders;
	VEC(struct tailed_rule) rules;
	struct map passed; /* by recording: its windows that were shown, or told of as missed */
	uint64_t since;	   /* CLOCK_REALTIME; a capture that was last written before it is old */
};

struct output_tail *output_tail_new(const struct string_list *rules, struct line_style *style)
{
	struct output_tail *tail = xmalloc(sizeof(*tail));

	*tail = (struct output_tail){.wanted = rules, .style = style, .since = UINT64_MAX};
	return tail;
}

void output_tail_free(struct output_tail *tail)
{
	vec_for_each(rule, &tail->rules) {
		vec_for_each(capture, &rule->captures)
			free(capture->tail.path);
		vec_free(&rule->captures);
		map_free(&rule->known);
		free(rule->name);
	}
	vec_free(&tail->rules);
	string_list_free(&tail->folders);
	map_free(&tail->passed);
	free(tail);
}

int output_tail_add(struct output_tail *tail, const char *folder, struct error *error)
{
	auto_with(string_list_free) struct string_list rules = {};
	const int status = stored_rules_scan(folder, &rules);

	if (status)
		return error_set(error, status, "cannot read the output folder %s: %s%s", folder,
				 strerror(-status), status == -EACCES ? "; run as root" : "");
	if (!string_list_has(&tail->folders, folder))
		vec_push(&tail->folders.all, xstrdup(folder));
	return 0;
}

/* When it has changed, and once more when that has settled. */
static bool needs_look(struct file_change *change, uint64_t version)
{
	const uint64_t now = now_ns();

	if (version != change->version || !change->noticed) {
		*change = (struct file_change){version, now, false};
		return true;
	}
	if (change->is_settled || now - change->noticed < SETTLING_NS)
		return false;
	change->is_settled = true;
	return true;
}

static void add_rule(struct output_tail *tail, const char *name)
{
	vec_for_each(rule, &tail->rules)
		if (!strcmp(rule->name, name))
			return;
	vec_push(&tail->rules, (struct tailed_rule){.name = xstrdup(name)});
}

static void find_rules(struct output_tail *tail)
{
	auto_with(string_list_free) struct string_list found = {};

	vec_for_each(folder, &tail->folders.all)
		stored_rules_scan(*folder, &found);
	vec_for_each(name, &found.all)
		if (!tail->wanted->all.count || string_list_has(tail->wanted, *name))
			add_rule(tail, *name);
}

static uint64_t listing_version(const struct output_tail *tail, const struct tailed_rule *rule)
{
	uint64_t version = 0;

	vec_for_each(output, &tail->folders.all) {
		auto_free char *folder = xasprintf("%s/%s", *output, rule->name);
		struct stat info;

		if (!stat(folder, &info))
			version = hash_bytes(version, &info.st_mtim, sizeof(info.st_mtim));
	}
	return version;
}

static int by_start(const void *left, const void *right)
{
	return strcmp(strrchr(((const struct stored_capture *)left)->path, '/'),
		      strrchr(((const struct stored_capture *)right)->path, '/'));
}

/* Those that RULE has not listed before, oldest first. */
static void list_new(const struct output_tail *tail, struct tailed_rule *rule,
		     struct stored_captures *files)
{
	auto_with(stored_captures_free) struct stored_captures all = {};

	vec_for_each(folder, &tail->folders.all)
		stored_captures_scan_rule(*folder, rule->name, &all);
	vec_for_each(file, &all.list) {
		const uint64_t key = hash_text(0, strrchr(file->path, '/'));

		if (map_get(&rule->known, key))
			continue;
		numbers_put(&rule->known, key, 0);
		vec_push(&files->list, *file);
		file->path = NULL;
	}
	vec_sort(&files->list, by_start);
}

static void note_passed(struct output_tail *tail, const struct capture_tail *capture)
{
	numbers_put(&tail->passed, capture->recording, capture->kept_before + capture->kept);
}

/* The last capture counts even if it has just been finished, for where its recording stands. */
static int start_rule(struct output_tail *tail, struct tailed_rule *rule, struct error *error)
{
	auto_with(stored_captures_free) struct stored_captures files = {};
	auto_free char *folder = NULL;

	vec_for_each(output, &tail->folders.all) {
		free(folder);
		folder = xasprintf("%s/%s", *output, rule->name);
		if (eaccess(folder, R_OK | X_OK) && errno == EACCES)
			return error_set(error, -EACCES,
					 "cannot read %s: permission denied; run as root", folder);
	}
	list_new(tail, rule, &files);
	vec_for_each(file, &files.list) {
		struct tailed_capture capture = {.tail.path = file->path, .is_counted = true};
		const bool is_live = capture_is_being_written(file->path);

		if (!is_live && file != &files.list.items[files.list.count - 1])
			continue;

		/* A second try gets past a sealing. */
		int status = capture_tail_skip(&capture.tail, error);

		if (status)
			status = capture_tail_skip(&capture.tail, error);
		if (status == -EACCES || (status && is_live))
			return status;
		if (status)
			continue;
		note_passed(tail, &capture.tail);
		if (is_live) {
			vec_push(&rule->captures, capture);
			file->path = NULL;
		}
	}
	return 0;
}

int output_tail_start(struct output_tail *tail, struct error *error)
{
	int status = 0;

	tail->since = clock_ns(CLOCK_REALTIME_COARSE);
	find_rules(tail);
	vec_for_each(rule, &tail->rules)
		status = status ?: start_rule(tail, rule, error);
	return status;
}

bool output_tail_is_live(const struct output_tail *tail, const char *rule)
{
	vec_for_each(tailed, &tail->rules)
		if (!strcmp(tailed->name, rule))
			return tailed->captures.count;
	return false;
}

static void find_captures(struct output_tail *tail, struct tailed_rule *rule)
{
	auto_with(stored_captures_free) struct stored_captures files = {};

	if (needs_look(&rule->change, listing_version(tail, rule)))
		list_new(tail, rule, &files);
	vec_for_each(file, &files.list)
		if (file->modified_ns >= tail->since || capture_is_being_written(file->path))
			vec_push(&rule->captures,
				 (struct tailed_capture){.tail.path = take(file->path)});
}

static void tell_of_gap(struct tailed_rule *rule, uint64_t missed, bool is_exact)
{
	rule->has_gap = false;
	if (missed)
		log_line(rule->name,
			 "missed %s%s window%s, in captures that were gone before they were read",
			 is_exact ? "" : "at least ", grouped(missed).text, plural(missed));
	else if (!is_exact)
		log_line(rule->name,
			 "may have missed windows, in a capture that was gone before it was read");
}

/* A capture says how many came before it, but only since its rule last started. */
static void count_missed(struct output_tail *tail, struct tailed_rule *rule,
			 const struct capture_tail *capture)
{
	uint64_t passed;
	const bool goes_on = numbers_get(&tail->passed, capture->recording, &passed);

	passed = goes_on ? MIN(passed, capture->kept_before) : 0;
	tell_of_gap(rule, capture->kept_before - passed, goes_on || !rule->has_gap);
}

/* Ctrl-Z waits until the capture is closed: its log could not be reused meanwhile. */
static int read_unstopped(struct capture_tail *capture, const struct tail_options *options,
			  struct tail_news *news, struct error *error)
{
	sigset_t stop;
	sigset_t before;

	sigemptyset(&stop);
	sigaddset(&stop, SIGTSTP);
	sigprocmask(SIG_BLOCK, &stop, &before);

	const int status = capture_tail_read(capture, options, news, error);

	sigprocmask(SIG_SETMASK, &before, NULL);
	return status;
}

enum tail_progress {
	TAIL_CAUGHT_UP,
	TAIL_BEHIND,
	TAIL_FAILING,
	TAIL_ENDED,
};

/* Returns an enum tail_progress, or SINK's failure. */
static int read_capture(struct output_tail *tail, struct tailed_rule *rule,
			struct tailed_capture *capture, struct line_sink *sink, struct error *error)
{
	const char *path = capture->tail.path;
	const bool is_newest = capture == &rule->captures.items[rule->captures.count - 1];
	const struct tail_options options = {tail->style, !capture_is_being_written(path), 0};
	auto_with(tail_news_free) struct tail_news news = {};
	struct error failure;

	if (!needs_look(&capture->change, stored_capture_log_version(path)) && !options.is_final &&
	    is_newest)
		return TAIL_CAUGHT_UP;

	const int status = read_unstopped(&capture->tail, &options, &news, &failure);

	if (status || news.has_more)
		capture->change = (struct file_change){0};
	if (status && status != -ENOENT &&
	    (options.is_final || ++capture->failures == FAILURES_TO_TELL))
		log_line(rule->name, "%s", failure.text);
	if (status) {
		rule->has_gap |= options.is_final;
		return options.is_final ? TAIL_ENDED : TAIL_FAILING;
	}
	if (!capture->is_counted)
		count_missed(tail, rule, &capture->tail);
	capture->is_counted = true;
	note_passed(tail, &capture->tail);

	const enum tail_progress progress = options.is_final ? TAIL_ENDED : TAIL_CAUGHT_UP;

	return sink->write(sink, news.lines, error)
		       ?: (int)(news.has_more ? TAIL_BEHIND : progress);
}

/* A capture gets its last window before the next is made, so they are listed first, then read. */
static int read_rule(struct output_tail *tail, struct tailed_rule *rule, struct line_sink *sink,
		     struct error *error)
{
	int progress = TAIL_CAUGHT_UP;
	size_t left = 0;

	find_captures(tail, rule);
	vec_for_each(capture, &rule->captures) {
		const bool is_next = progress == TAIL_CAUGHT_UP || progress == TAIL_ENDED;

		if (is_next)
			progress = read_capture(tail, rule, capture, sink, error);
		if (is_next && progress == TAIL_ENDED)
			free(capture->tail.path);
		else
			rule->captures.items[left++] = *capture;
	}
	rule->captures.count = left;
	if (rule->has_gap && !left && rule->change.is_settled)
		tell_of_gap(rule, 0, false);
	return progress < 0 ? progress : progress == TAIL_BEHIND;
}

int output_tail_read(struct output_tail *tail, struct line_sink *sink, struct error *error)
{
	bool has_more = false;

	/* The clock may be set back. */
	tail->since = MIN(tail->since, clock_ns(CLOCK_REALTIME_COARSE));
	find_rules(tail);
	vec_for_each(rule, &tail->rules) {
		const int status = read_rule(tail, rule, sink, error);

		if (status < 0)
			return status;
		has_more |= status;
	}
	return has_more;
}
