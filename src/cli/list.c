/* perfgate list: prints presets, events and probes as record takes them. */
#include <errno.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/listing.h"
#include "cli/options.h"
#include "cli/user.h"
#include "rule/events.h"
#include "rule/quantity.h"
#include "rule/trigger.h"

enum family {
	FAMILY_PRESETS = 1 << 0,
	FAMILY_EVENTS = 1 << 1,
	FAMILY_TRACEPOINTS = 1 << 2,
	FAMILY_KERNEL = 1 << 3,
	FAMILY_USER = 1 << 4,
};

/* Takes BINARY off the front of the pattern's rest, if it has more parts than the name does. */
static void split_binary(struct listing *listing)
{
	const char *colon = strchrnul(listing->rest, ':');
	bool is_path = memchr(listing->rest, '/', colon - listing->rest);

	if (!is_path &&
	    (!*colon || colon[1] == ':' ||
	     (listing_kind_is(listing, "usdt") && listing->pid && !strchr(colon + 1, ':'))))
		return;
	listing->binary = xstrndup(listing->rest, colon - listing->rest);
	listing->rest = colon + !!*colon;
}

/* Returns the families that PATTERN asks for. */
static unsigned int read_pattern(struct listing *listing, const char *pattern)
{
	static const struct {
		const char *kind;
		enum family family;
	} kinds[] = {
		{"presets", FAMILY_PRESETS},	 {"events", FAMILY_EVENTS},
		{"tp", FAMILY_TRACEPOINTS},	 {"tracepoint", FAMILY_TRACEPOINTS},
		{"syscall", FAMILY_TRACEPOINTS}, {"kernel", FAMILY_KERNEL},
		{"kprobe", FAMILY_KERNEL},	 {"kretprobe", FAMILY_KERNEL},
		{"usdt", FAMILY_USER},		 {"func", FAMILY_USER},
		{"uprobe", FAMILY_USER},	 {"uretprobe", FAMILY_USER},
	};
	size_t length = strcspn(pattern, ":");

	listing->kind = "";
	listing->rest = pattern;
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strlen(kinds[i].kind) != length ||
		    strncmp(pattern, kinds[i].kind, length) != 0 ||
		    (!pattern[length] && kinds[i].family > FAMILY_EVENTS))
			continue;
		listing->kind = kinds[i].kind;
		listing->rest += length + !!pattern[length];
		if (kinds[i].family == FAMILY_USER)
			split_binary(listing);
		return kinds[i].family;
	}
	if (listing->pid && !*pattern)
		return FAMILY_USER;
	return FAMILY_PRESETS | FAMILY_EVENTS | FAMILY_TRACEPOINTS |
	       (listing->pid ? FAMILY_USER : 0);
}

static void list_presets(struct listing *listing)
{
	const struct preset *preset;
	struct lines lines = {};

	for (size_t i = 0; (preset = preset_at(i)); i++)
		if (listing_matches(listing, preset->name))
			lines_add(&lines, xstrdup(preset->name), preset->help);
	listing_print(listing, "Presets, for --during", &lines);
}

static void list_events(struct listing *listing)
{
	const struct event_name *event;
	struct lines lines = {};

	for (size_t i = 0; (event = event_name_at(i)); i++) {
		const char *type = event->type == PERF_TYPE_SOFTWARE
					   ? "software event"
					   : "hardware event, needs a PMU";
		auto_free char *note =
			event->alias ? xasprintf("%s; also %s", type, event->alias) : NULL;

		if (listing_matches(listing, event->name) ||
		    (event->alias && listing_matches(listing, event->alias)))
			lines_add(&lines, xstrdup(event->name), note ?: type);
	}
	listing_print(listing, "Events, for -e and --count", &lines);
}

static int list(const char *pattern, pid_t pid)
{
	struct listing listing = {.pid = pid};
	const unsigned int families = read_pattern(&listing, pattern);
	struct error error;
	int status = EXIT_SUCCESS;

	if (families & FAMILY_PRESETS)
		list_presets(&listing);
	if (families & FAMILY_EVENTS)
		list_events(&listing);
	/* Tracepoints need root, and the other families are of use without them. */
	if (families & FAMILY_TRACEPOINTS && list_tracepoints(&listing, &error))
		status = complain(families == FAMILY_TRACEPOINTS ? EXIT_FAILURE : EXIT_SUCCESS,
				  &error);
	if (families & FAMILY_KERNEL && list_kernel_functions(&listing, &error))
		status = complain(EXIT_FAILURE, &error);
	if (families & FAMILY_USER && list_user_probes(&listing, &error))
		status = complain(EXIT_FAILURE, &error);
	free(listing.binary);

	const int unwritten = stdout_finish(&error);

	if (unwritten)
		return unwritten == -EPIPE ? EXIT_SUCCESS : complain(EXIT_FAILURE, &error);
	if (status || listing.count)
		return status;
	error_set(&error, -ENOENT, "nothing matches '%s'%s", pattern,
		  pid || *listing.kind ? "" : "; to search a process too, add -p PID");
	return complain(EXIT_FAILURE, &error);
}

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate list [PATTERN] [-p PID]\n\n"
	     "Lists presets, events, system calls and tracepoints, or the USDT probes and\n"
	     "functions of a process. Each line can be pasted into 'perfgate record'; fields\n"
	     "for conditions and labels follow the '#'.\n\n"
	     "PATTERN is a part of a name, or a whole one with * and ?. It may start with a\n"
	     "kind, such as tp:, syscall:, kprobe:, usdt: or func:, and then a binary. The\n"
	     "words 'presets' and 'events' list just those.\n");
	options_print(stdout, options);
	puts("\nExamples:\n"
	     "  sudo perfgate list reclaim\n"
	     "  sudo perfgate list 'tp:sched:*'\n"
	     "  sudo perfgate list usdt: -p 4211\n"
	     "  perfgate list 'func:libc:pthread_mutex_*'");
}

int list_main(int argc, char **argv)
{
	const char *pid_text = NULL;
	const char *help = NULL;
	const struct command_option options[] = {
		{"pid", 'p', "PID", "look into this process's executable and libraries", &pid_text},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	uint64_t pid = 0;
	int first = options_parse(argc, argv, options, &error);

	if (first >= 0 && help) {
		print_help(options);
		return EXIT_SUCCESS;
	}
	if (first >= 0 && argc - first > 1)
		first = error_set(&error, -EINVAL,
				  "list takes one pattern; put it in quotes if it has a *");
	if (first >= 0 && pid_text && parse_count(pid_text, 1, INT_MAX, &pid, &error))
		first = error_prefix(&error, -EINVAL, "--pid");
	if (first < 0)
		return complain(EXIT_USAGE, &error);
	return list(first < argc ? argv[first] : "", (pid_t)pid);
}
