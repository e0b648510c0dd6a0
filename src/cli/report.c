/* perfgate report: explains captures, or exports them. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "os/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/nearest.h"
#include "capture/reader.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/time_range.h"
#include "cli/user.h"
#include "report/report.h"
#include "rule/quantity.h"

#define BAR_DELAY_NS (300 * NS_PER_MS)
#define BAR_PERIOD_NS (80 * NS_PER_MS)
#define BAR_COLUMNS 40

struct arguments {
	const char *format;
	const char *rule;
	const char *since;
	const char *until;
	const char *label;
	const char *slower_than;
	const char *compare;
	const char *window;
	const char *event;
	const char *follow;
	const char *before;
	const char *output;
	const char *help;
};

struct bar {
	struct report_progress progress;
	uint64_t next_draw;
	bool drawn;
};

static void print_help(const struct command_option *options)
{
	const struct report_format *format;

	puts("Usage: perfgate report [CAPTURE|FOLDER...] [OPTION...]\n\n"
	     "Explains a capture, by default perfgate.db, or all those in and below a folder.\n"
	     "Several of one rule are merged, and different rules are shown apart. It needs\n"
	     "neither root nor the profiled programs, and reads a capture that is still being\n"
	     "recorded.\n\n"
	     "Options:");
	options_print(stdout, options);
	puts("\nT is 14:05, '2026-01-31 14:05', 2026-01-31T14:05:00Z, or an age such as 2h.\n"
	     "It is local time unless it names a zone.");
	puts("\nFormats, and the extension of -o that chooses each:");
	for (size_t i = 0; (format = report_format_at(i)); i++)
		printf("  %-7s %-12.*s %s\n", format->name, (int)strcspn(format->extensions, " "),
		       format->extensions, format->help);
	puts("\nExamples:\n"
	     "  perfgate report                       where the slow windows' time went\n"
	     "  perfgate report --window 12           one window, as a timeline\n"
	     "  perfgate report -o slow.html          a page with a flame graph\n"
	     "  perfgate report --window 12 --before  and what ran before it opened\n"
	     "  perfgate report --follow -o a.folded  stacks that go on to the root cause\n"
	     "  perfgate report --event page-faults   one event, in its own unit\n"
	     "  perfgate report /var/lib/perfgate --since 14:00 --until 14:10\n"
	     "  perfgate report /var/lib/perfgate --since 2h --label 'GET /items/*'\n"
	     "  perfgate report /var/lib/perfgate --since 10m --compare 1d\n"
	     "  perfgate report new.db --compare old.db\n"
	     "  perfgate report -o slow.trace.json    a timeline for Perfetto\n"
	     "  perfgate report monday.db tuesday.db -o slow.pb.gz\n"
	     "  perfgate report -o perf.data && perf annotate");
}

static void clear_bar(struct bar *bar)
{
	if (bar->drawn)
		fputs("\r\033[K", stderr);
	bar->drawn = false;
}

static void draw_bar(struct report_progress *progress, const char *step, double fraction)
{
	struct bar *bar = container_of(progress, struct bar, progress);
	char filled[BAR_COLUMNS + 1] = "";

	/* The report may go to the same terminal next. */
	if (fraction >= 1) {
		clear_bar(bar);
	} else if (now_ns() >= bar->next_draw) {
		memset(filled, '#', (size_t)(fraction * BAR_COLUMNS));
		fprintf(stderr, "\rperfgate: %s [%-*s] %2d%%\033[K", step, BAR_COLUMNS, filled,
			(int)(fraction * 100));
		bar->next_draw = now_ns() + BAR_PERIOD_NS;
		bar->drawn = true;
	}
}

static int choose_format(const struct arguments *arguments, struct report_request *request,
			 struct error *error)
{
	if (!arguments->format) {
		request->format =
			arguments->output ? report_format_of_path(arguments->output) : NULL;
		request->format = request->format ?: report_format_at(0);
		return 0;
	}
	request->format = report_format_named(arguments->format);
	if (request->format)
		return 0;

	struct nearest nearest = {.wanted = arguments->format};

	for (size_t i = 0; report_format_at(i); i++)
		nearest_offer(&nearest, report_format_at(i)->name);
	return error_set(error, -EINVAL, "unknown format '%s'%s", arguments->format,
			 *nearest_hint(&nearest) ? nearest_hint(&nearest)
						 : "; see 'perfgate report --help'");
}

static int read_filter(const struct arguments *arguments, struct report_filter *filter,
		       struct error *error)
{
	uint64_t id = 0;

	filter->rule = arguments->rule;
	filter->label = arguments->label;
	if (arguments->window && !parse_count(arguments->window, 1, INT64_MAX, &id, error))
		filter->window = (int64_t)id;
	else if (arguments->window &&
		 !window_uid_parse(arguments->window, &filter->capture, &filter->window))
		return error_set(error, -EINVAL,
				 "--window takes a window's id, such as 12, or its uid, such as "
				 "k3f9a2q-12, not '%s'",
				 arguments->window);
	if (arguments->slower_than &&
	    parse_duration(arguments->slower_than, &filter->slower_than_ns, error))
		return error_prefix(error, -EINVAL, "--slower-than");
	return parse_time_range(arguments->since, arguments->until, clock_ns(CLOCK_REALTIME),
				&filter->range, error);
}

/* Without --since, the report is of the last AGE, which is the most that has no overlap. */
static int read_base(const struct arguments *arguments, struct report_request *request,
		     struct error *error)
{
	struct report_range *range = &request->filter.range;
	const uint64_t now = clock_ns(CLOCK_REALTIME);
	uint64_t age_ns;

	if (!arguments->compare)
		return 0;
	if (arguments->window)
		return error_set(error, -EINVAL,
				 "--compare needs many windows; leave out --window");
	if (request->format->base_apart && !arguments->output)
		return error_set(error, -EINVAL,
				 "with --compare, the %s format is two files, FILE and FILE.old; "
				 "name FILE with -o",
				 request->format->name);
	if (!access(arguments->compare, F_OK) || errno != ENOENT) {
		request->compare.path = arguments->compare;
		return 0;
	}
	if (parse_duration(arguments->compare, &age_ns, error) || !age_ns)
		return error_set(error, -EINVAL,
				 "--compare takes a capture, a folder or an age such as 1d, and "
				 "there is no '%s'",
				 arguments->compare);
	request->compare.age_ns = age_ns;
	if (!range->to)
		*range = (struct report_range){CLOCK_REALTIME, 0, RANGE_NO_END};
	if (!range->from)
		range->from = MAX(MIN(range->to, now), age_ns) - age_ns;
	return 0;
}

static int read_arguments(const struct arguments *arguments, struct report_request *request,
			  struct error *error)
{
	if (read_filter(arguments, &request->filter, error) ||
	    choose_format(arguments, request, error) || read_base(arguments, request, error))
		return -EINVAL;
	request->follow = arguments->follow != NULL;
	if (request->follow && request->format->only_stacks && !request->format->can_follow)
		return error_set(
			error, -EINVAL,
			"the %s format has no place for --follow; use folded, pprof or trace",
			request->format->name);
	request->event = arguments->event;
	request->before = arguments->before != NULL;
	request->warnings = stderr;
	if (arguments->output)
		return 0;
	if (request->format->binary && isatty(STDOUT_FILENO))
		return error_set(error, -EINVAL,
				 "the %s format is not for a terminal; name a file with -o",
				 request->format->name);
	request->colour = stdout_wants_colour();
	return 0;
}

/* A report is as private as its capture, and under sudo it belongs to the user too. */
static FILE *open_output(const char *path, struct error *error)
{
	const struct owner owner = sudo_owner();
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 && errno == EEXIST)
		fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
	else if (fd >= 0 && fchown(fd, owner.user, owner.group))
		log_line(NULL, "%s stays root's: %s", path, strerror(errno));

	FILE *out = fd < 0 ? NULL : fdopen(fd, "w");

	if (out)
		take_fd(&fd);
	else
		error_errno(error, "cannot write %s", path);
	return out;
}

static int spare_capture(const char *path, struct error *error)
{
	if (!capture_is_at(path))
		return 0;
	return error_set(error, -EEXIST,
			 "%s is a capture, and -o would overwrite it; to read it, leave out -o",
			 path);
}

static int render_file(const struct report *report, const char *path, struct error *error)
{
	FILE *out = open_output(path, error);

	if (!out)
		return -EIO;

	int status = report_render(report, out, error);

	if (fclose(out) && !status)
		status = error_errno(error, "cannot write the report");
	return status ? error_prefix(error, status, "%s", path) : 0;
}

/* An earlier report stays until the captures have proved readable. */
static int write_file(const struct report_request *request, const char *path, struct error *error)
{
	auto_with(report_free) struct report report = {0};
	auto_free char *base_path = xasprintf("%s.old", path);
	const int status = spare_capture(path, error) ?: report_load(request, &report, error);

	if (status || !report.base || !request->format->base_apart)
		return status ?: render_file(&report, path, error);
	return spare_capture(base_path, error) ?: render_file(&report, path, error) ?: render_file(report.base, base_path, error);
}

/* A rule's --before has a length, and the word suggests a time. Neither names a capture. */
static int check_before(char *const *paths, struct error *error)
{
	for (; *paths; paths++)
		if (isdigit((unsigned char)**paths) && !strchr(*paths, '/') &&
		    !strstr(*paths, ".db") && access(*paths, F_OK))
			return error_set(
				error, -EINVAL,
				"--before takes no value here, and there is no capture '%s'. It "
				"shows all the history that the rule's --before kept; for "
				"windows before a time, use --until",
				*paths);
	return 0;
}

int report_main(int argc, char **argv)
{
	static const char *const default_paths[] = {DEFAULT_CAPTURE};
	struct arguments arguments = {0};
	const struct command_option options[] = {
		{"format", 0, "FORMAT", "one of those below; default: by -o, else text",
		 &arguments.format},
		{"rule", 0, "NAME", "only the captures of this rule: its name, or a trigger",
		 &arguments.rule},
		{"since", 0, "T", "only the windows that ended after this time", &arguments.since},
		{"until", 0, "T", "only those that had ended by this time", &arguments.until},
		{"label", 0, "GLOB", "only those whose label matches this shell pattern",
		 &arguments.label},
		{"slower-than", 0, "D", "of the kept windows, only those that took this long",
		 &arguments.slower_than},
		{"compare", 0, "WITH", "what is slower than in a capture or folder, or an age ago",
		 &arguments.compare},
		{"window", 0, "ID", "only this window, by id or uid; in text, a timeline",
		 &arguments.window},
		{"event", 0, "NAME", "this event alone, in its own unit, instead of wall time",
		 &arguments.event},
		{"follow", 0, NULL, "in folded, pprof and trace, go on into the threads waited for",
		 &arguments.follow},
		{"before", 0, NULL, "add what ran before each window, if the rule had --before",
		 &arguments.before},
		{"output", 'o', "FILE", "write to FILE instead of standard output",
		 &arguments.output},
		{"help", 'h', NULL, "show this help", &arguments.help},
		{0},
	};
	struct bar bar = {{draw_bar}, now_ns() + BAR_DELAY_NS, false};
	struct report_request request = {
		.from_user = true,
		.progress = terminal_can_draw(STDERR_FILENO) ? &bar.progress : NULL};
	struct error error;
	const int first = options_parse(argc, argv, options, &error);

	if (first >= 0 && arguments.help) {
		print_help(options);
		return 0;
	}
	if (arguments.output && !strcmp(arguments.output, "-"))
		arguments.output = NULL;
	if (first < 0 || read_arguments(&arguments, &request, &error) ||
	    (request.before && check_before(argv + first, &error)))
		return complain(EXIT_USAGE, &error);
	request.paths = first < argc ? (const char *const *)argv + first : default_paths;
	request.path_count = first < argc ? argc - first : 1;

	/* A reader that has seen enough is no failure; a file size limit is one to explain. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	const int status = arguments.output ? write_file(&request, arguments.output, &error)
					    : report_write(&request, stdout, &error);

	clear_bar(&bar);
	if (!status || status == -EPIPE)
		return 0;
	log_line(NULL, "%s%s", error.text,
		 status == -ENOENT && first == argc
			 ? "; 'perfgate record' makes it, or name the daemon's folder, by default "
			   "/var/lib/perfgate"
			 : "");
	return EXIT_FAILURE;
}
