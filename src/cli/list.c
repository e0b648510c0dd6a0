/* perfgate list: prints presets, events and probes as record takes them. */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "elf/usdt.h"
#include "os/kallsyms.h"
#include "probe/functions.h"
#include "probe/search.h"
#include "probe/tracepoint.h"
#include "probe/values.h"
#include "rule/events.h"
#include "rule/quantity.h"
#include "rule/trigger.h"

#define NOTE_COLUMN 24
#define SYSCALL_ENTRY "syscalls:sys_enter_"

struct listing {
	/* The pattern, taken apart: KIND:BINARY:REST. */
	const char *kind; /* or "" */
	char *binary;	  /* or NULL */
	const char *rest;
	pid_t pid;
	size_t count; /* of lines printed */
};

struct listed_line {
	char *word; /* as record takes it */
	char *note;
};

struct listed_lines {
	VEC(struct listed_line) all;
};

static bool listing_kind_is(const struct listing *listing, const char *kind)
{
	return !strcmp(listing->kind, kind);
}

/* Whether the pattern has this kind, or none. */
static bool listing_wants(const struct listing *listing, const char *kind)
{
	return listing_kind_is(listing, kind) || listing_kind_is(listing, "");
}

/* NAME is what follows the kind and the binary. */
static bool listing_matches(const struct listing *listing, const char *name)
{
	const char *last = strrchr(name, ':');

	if (!strpbrk(listing->rest, "*?["))
		return strcasestr(name, listing->rest);
	return !fnmatch(listing->rest, name, 0) || (last && !fnmatch(listing->rest, last + 1, 0));
}

/* Takes WORD, and copies NOTE. */
static void lines_add(struct listed_lines *lines, char *word, const char *note)
{
	vec_push(&lines->all, (struct listed_line){word, xstrdup(note)});
}

static void line_free(const struct listed_line *line)
{
	free(line->word);
	free(line->note);
}

static int compare_lines(const void *left, const void *right)
{
	const struct listed_line *a = left;
	const struct listed_line *b = right;

	return strcmp(a->word, b->word) ?: strcmp(a->note, b->note);
}

/* Also drops repeats. */
static void lines_sort(struct listed_lines *lines)
{
	size_t kept = 0;

	vec_sort(&lines->all, compare_lines);
	vec_for_each(line, &lines->all) {
		if (kept && !compare_lines(line, &lines->all.items[kept - 1]))
			line_free(line);
		else
			lines->all.items[kept++] = *line;
	}
	lines->all.count = kept;
}

static void print_line(const struct listed_line *line, bool colour)
{
	auto_free char *word = text_escape(line->word, NULL);
	auto_free char *quoted = shell_quote(word);
	auto_free char *note = text_escape(line->note, NULL);

	if (*note)
		printf(colour ? "%-*s  \033[2m# %s\033[0m\n" : "%-*s  # %s\n", NOTE_COLUMN, quoted,
		       note);
	else
		puts(quoted);
}

/* Leaves LINES empty. */
static void listing_print(struct listing *listing, const char *heading, struct listed_lines *lines)
{
	const bool colour = stdout_wants_colour();

	/* In a pipe, every line is one to paste. */
	if (lines->all.count && isatty(STDOUT_FILENO))
		printf(colour ? "%s\033[1m# %s\033[0m\n" : "%s# %s\n", listing->count ? "\n" : "",
		       heading);
	vec_for_each(line, &lines->all) {
		print_line(line, colour);
		line_free(line);
	}
	listing->count += lines->all.count;
	vec_free(&lines->all);
}

/* The fields that a condition can use, as C would declare them. */
static char *describe_fields(const struct tracepoint *tracepoint)
{
	char *fields = xstrdup("");

	for (size_t i = 0; i < tracepoint->types.count; i++) {
		const struct value *field = &tracepoint->fields.all.items[i];
		const bool is_text = field->operand.source != PG_SOURCE_CONTEXT;
		const char *type = is_text ? "text" : tracepoint->types.items[i];

		if (field->problem)
			continue;

		auto_free char *before = fields;

		fields = xasprintf("%s%s%s%s%s", before, *before ? ", " : "", type,
				   type[strlen(type) - 1] == '*' ? "" : " ", field->name);
	}
	return fields;
}

/* EVENT is "CATEGORY:NAME", and is listed as KIND:SHOWN. */
static void add_tracepoint(struct listed_lines *lines, int tracefs, const char *event,
			   const char *kind, const char *shown)
{
	auto_with(tracepoint_free) struct tracepoint tracepoint = {};
	const char *colon = strchrnul(event, ':');
	auto_free char *category = xstrndup(event, colon - event);
	struct error ignored;

	/* It may have gone with its module. */
	if (!*colon || tracepoint_read(tracefs, category, colon + 1, &tracepoint, &ignored))
		return;

	auto_free char *fields = describe_fields(&tracepoint);

	lines_add(lines, xasprintf("%s:%s", kind, shown), fields);
}

/* The call that EVENT enters, or NULL. One that never returns makes no span. */
static const char *syscall_of(const char *event)
{
	const size_t length = strlen(SYSCALL_ENTRY);

	if (strncmp(event, SYSCALL_ENTRY, length) != 0 || !strcmp(event + length, "rt_sigreturn"))
		return NULL;
	return event + length;
}

static int list_tracepoints(struct listing *listing, struct error *error)
{
	auto_with(string_list_free) struct string_list events = {};
	auto_close int tracefs = tracefs_open_root(error);
	const int status = tracefs < 0 ? tracefs : tracefs_list(tracefs, &events, error);
	const char *kind = *listing->kind ? listing->kind : "tp";
	struct listed_lines syscalls = {};
	struct listed_lines tracepoints = {};

	vec_for_each(event, &events.all) {
		const char *call = syscall_of(*event);

		if (call && listing_wants(listing, "syscall") && listing_matches(listing, call))
			add_tracepoint(&syscalls, tracefs, *event, "syscall", call);
		if (!listing_kind_is(listing, "syscall") && listing_matches(listing, *event))
			add_tracepoint(&tracepoints, tracefs, *event, kind, *event);
	}
	lines_sort(&syscalls);
	listing_print(listing, "System calls, for --during, with their fields", &syscalls);
	lines_sort(&tracepoints);
	listing_print(listing, "Tracepoints, for --on and --off, with their fields", &tracepoints);
	return status;
}

static int list_kernel_functions(struct listing *listing, struct error *error)
{
	if (!kernel_has_kprobes())
		return error_set(error, -EOPNOTSUPP,
				 "this kernel has no kprobes; see 'perfgate list tp:'");

	struct listed_lines lines = {};
	auto_with(string_list_free) struct string_list names = {};

	if (!kallsyms_list_functions(&names))
		return error_errno(error, "cannot read /proc/kallsyms");
	vec_for_each(name, &names.all)
		if (listing_matches(listing, *name) && !is_cold_part(*name))
			lines_add(&lines, xasprintf("%s:%s", listing->kind, *name), "");
	lines_sort(&lines);
	listing_print(listing, "Kernel functions", &lines);
	return 0;
}

/* What the files of a process hold. */
struct user_lines {
	const struct listing *listing;
	struct listed_lines probes;
	struct listed_lines functions;
};

/* "arg0, arg1". */
static char *name_arguments(const char *operands)
{
	char *arguments = xstrdup("");

	for (int i = 0; i < MAX_ARGUMENTS; i++) {
		auto_free char *operand = usdt_next_operand(&operands);

		if (!operand)
			break;

		auto_free char *before = arguments;

		arguments = xasprintf("%s%sarg%d", before, i ? ", " : "", i);
	}
	return arguments;
}

static void gather_usdt(struct user_lines *found, const struct binary *binary, const char *path)
{
	auto_with(usdt_sites_free) struct usdt_sites sites = {};

	usdt_read(binary, &sites);
	vec_for_each(site, &sites.all) {
		auto_free char *name = xasprintf("%s:%s", site->provider, site->name);
		auto_free char *arguments = name_arguments(site->operands);

		if (listing_matches(found->listing, name))
			lines_add(&found->probes, xasprintf("usdt:%s:%s", path, name), arguments);
	}
}

static void gather_functions(struct user_lines *found, struct binary *binary, const char *path)
{
	const struct listing *listing = found->listing;
	const char *kind = *listing->kind ? listing->kind : "func";
	bool needs_return = strcmp(kind, "uprobe") != 0;

	binary_load_symbols(binary);
	vec_for_each(symbol, &binary->symbols) {
		if (!symbol_is_function(symbol) || is_cold_part(symbol->name) ||
		    (needs_return && symbol->address == binary->header.e_entry))
			continue;

		auto_free char *name = function_name(symbol, true);
		auto_free char *bare = function_name(symbol, false);

		/* Such a name would be read back as a binary and a symbol. */
		if (probe_last_separator(name))
			continue;
		if (listing_matches(listing, bare) ||
		    (strchr(listing->rest, '(') && listing_matches(listing, name)))
			lines_add(&found->functions, xasprintf("%s:%s:%s", kind, path, name), "");
	}
}

static bool gather(struct binary *binary, void *context)
{
	struct user_lines *found = context;
	const char *path = found->listing->binary ?: binary->path;

	if (listing_wants(found->listing, "usdt"))
		gather_usdt(found, binary, path);
	if (!listing_kind_is(found->listing, "usdt"))
		gather_functions(found, binary, path);
	return false;
}

static int list_user_probes(struct listing *listing, struct error *error)
{
	if (!listing->pid && !listing->binary)
		return error_set(error, -EINVAL,
				 "say where to look: add -p PID, or write %s:/path/to/binary:",
				 listing->kind);
	if (listing->pid && kill(listing->pid, 0) && errno == ESRCH)
		return error_set(error, -ESRCH, "there is no process %d", listing->pid);

	struct probe_target target = {.pids = &listing->pid, .pid_count = !!listing->pid};
	auto_with(search_free) struct file_search search = {.target = &target};
	struct user_lines found = {.listing = listing};
	struct file_query query = {.binary = listing->binary, .fits = gather, .context = &found};
	struct binaries none = {};
	int err = search_find(&search, &query, &none, error);

	lines_sort(&found.probes);
	listing_print(listing, "USDT probes, for --on and --off, with their arguments",
		      &found.probes);
	lines_sort(&found.functions);
	listing_print(listing, "Functions: func: is for --during, and uprobe: for --on and --off",
		      &found.functions);
	return err;
}

enum list_family {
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
		enum list_family family;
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
	struct listed_lines lines = {};

	if (listing_matches(listing, REQUEST_SPAN))
		lines_add(&lines, xstrdup(REQUEST_SPAN),
			  "the target serves a request on a socket; port, path, label");
	for (size_t i = 0; (preset = preset_at(i)); i++)
		if (listing_matches(listing, preset->name))
			lines_add(&lines, xstrdup(preset->name), preset->help);
	listing_print(listing, "Presets, for --during", &lines);
}

static void list_events(struct listing *listing)
{
	const struct event_name *event;
	struct listed_lines lines = {};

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
