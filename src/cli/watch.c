/* perfgate watch: prints each window that the daemon keeps, from the captures as they grow. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "daemon/announcement.h"
#include "daemon/output_tail.h"
#include "daemon/stored_captures.h"

/* A rule commits about twice a second. */
#define LOOK_EVERY_MS 200
#define IDLE_RULES_NAMED 8

struct watch_run {
	struct string_list wanted; /* none: every rule */
	const char *folder;	   /* or NULL, for that of each daemon */
	struct line_style style;
	struct output_tail *tail;
	struct string_list folders; /* those that have been announced to the user */
	struct daemon_announcement latest;
	VEC(uint32_t) daemons; /* the announcements that stand */
};

static bool is_wanted(const struct watch_run *run, const char *rule)
{
	return !run->wanted.all.count || string_list_has(&run->wanted, rule);
}

static bool has_wanted(const struct watch_run *run, const struct string_list *rules)
{
	vec_for_each(rule, &run->wanted.all)
		if (string_list_has(rules, *rule))
			return true;
	return !run->wanted.all.count;
}

static int follow(struct watch_run *run, const char *folder, const struct string_list *rules,
		  struct error *error)
{
	const int status = output_tail_add(run->tail, folder, error);

	vec_for_each(rule, &rules->all)
		if (is_wanted(run, *rule))
			run->style.rule_columns = MAX(run->style.rule_columns, strlen(*rule));
	if (!status && !string_list_has(&run->folders, folder))
		vec_push(&run->folders.all, xstrdup(folder));
	return status;
}

/* Follows those that were announced since the last call. Adds all their rules to RULES. */
static int find_daemons(struct watch_run *run, struct string_list *rules, struct error *error)
{
	struct daemon_announcement *daemon = &run->latest;
	int status;

	while ((status = announcement_next(daemon, error)) > 0) {
		vec_for_each(rule, &daemon->rules.all)
			vec_push(&rules->all, xstrdup(*rule));
		if (!has_wanted(run, &daemon->rules))
			continue;
		vec_push(&run->daemons, daemon->id);
		if ((status = follow(run, daemon->output, &daemon->rules, error)))
			return status;
	}
	return status;
}

static int check_names(const struct watch_run *run, const struct string_list *rules,
		       struct error *error)
{
	vec_for_each(name, &run->wanted.all) {
		struct nearest nearest = {.wanted = *name};

		if (string_list_has(rules, *name))
			continue;
		vec_for_each(rule, &rules->all)
			nearest_offer(&nearest, *rule);
		return error_set(error, -ENOENT, "%s has no rule named '%s'%s",
				 run->folder ?: "the daemon", *name,
				 *nearest_hint(&nearest) ? nearest.hint
							 : "; name none to watch them all");
	}
	return 0;
}

static void tell_of_folders(const struct watch_run *run, size_t first)
{
	for (size_t i = first; i < run->folders.all.count; i++) {
		auto_free char *folder = shell_quote(run->folders.all.items[i]);

		log_line(NULL, "watching; read a window with: perfgate report %s --window UID",
			 folder);
	}
}

/* Or a rule that waits or has failed would pass for one that sees nothing slow. */
static void tell_of_idle_rules(const struct watch_run *run, const struct string_list *rules)
{
	auto_free char *names = NULL;
	size_t count = 0;

	vec_for_each(rule, &rules->all) {
		if (!is_wanted(run, *rule) || output_tail_is_live(run->tail, *rule) ||
		    ++count > IDLE_RULES_NAMED)
			continue;

		auto_free char *before = names;

		names = xasprintf("%s%s%s", before ?: "", before ? ", " : "", *rule);
	}
	if (count)
		log_line(NULL, "not recording now: %s%s; the daemon's log says why", names,
			 count > IDLE_RULES_NAMED ? " and others" : "");
}

/* Watching it as an output folder would show nothing, for ever. */
static int refuse_folder_of_rule(const char *folder, struct error *error)
{
	auto_with(stored_captures_free) struct stored_captures files = {};
	auto_free char *output = realpath(folder, NULL);
	char *slash = output ? strrchr(output, '/') : NULL;

	if (!slash)
		return 0;
	*slash = '\0';
	stored_captures_scan_rule(output, slash + 1, &files);
	if (!files.list.count)
		return 0;

	auto_free char *word = shell_quote(output);

	return error_set(error, -EINVAL, "%s is one rule's folder; use: --folder %s %s", folder,
			 word, slash + 1);
}

static int start(struct watch_run *run, struct error *error)
{
	auto_with(string_list_free) struct string_list rules = {};
	int status;

	if (run->folder) {
		stored_rules_scan(run->folder, &rules);
		status = refuse_folder_of_rule(run->folder, error)
				 ?: follow(run, run->folder, &rules, error);
	} else {
		status = find_daemons(run, &rules, error);
	}
	if (!status && !rules.all.count && !run->folders.all.count)
		return error_set(error, -ESRCH,
				 "no daemon is running; start one with 'perfgate daemon'. For one "
				 "in a container, name its output with --folder");
	status = status ?: check_names(run, &rules, error) ?: output_tail_start(run->tail, error);
	if (status)
		return status;
	tell_of_idle_rules(run, &rules);
	tell_of_folders(run, 0);
	return 0;
}

/* A reload announces anew before it withdraws, so those that have gone are counted first. */
static void track_daemons(struct watch_run *run)
{
	auto_with(string_list_free) struct string_list rules = {};
	const size_t folders_before = run->folders.all.count;
	const bool had_one = run->daemons.count;
	size_t standing = 0;
	struct error error;

	vec_for_each(id, &run->daemons)
		if (announcement_stands(*id))
			run->daemons.items[standing++] = *id;
	run->daemons.count = standing;
	if (find_daemons(run, &rules, &error))
		log_line(NULL, "%s", error.text);
	if (had_one && !run->daemons.count)
		log_line(NULL, "%s; waiting for it",
			 rules.all.count ? "the daemon no longer has the rule"
					 : "the daemon has stopped");
	else if (!had_one && run->daemons.count)
		log_line(NULL, "the daemon is back");
	tell_of_folders(run, folders_before);
}

/* Each line is a write of its own, so that a signal cuts none in half. */
static int write_lines(struct line_sink *sink, const char *lines, struct error *error)
{
	(void)sink;
	while (*lines) {
		const ssize_t written = write(STDOUT_FILENO, lines, strcspn(lines, "\n") + 1);
		struct pollfd out = {.fd = STDOUT_FILENO, .events = POLLOUT};

		if (written >= 0)
			lines += written;
		else if (errno == EAGAIN)
			poll(&out, 1, -1);
		else
			return error_errno(error, "cannot write");
	}
	return 0;
}

/* Ends without a failure when nobody reads any more, even if no window comes to show that. */
static int watch(struct watch_run *run, struct error *error)
{
	struct line_sink sink = {write_lines};
	struct pollfd out = {.fd = STDOUT_FILENO};
	int more = 0;

	while (more >= 0 && poll(&out, 1, more ? 0 : LOOK_EVERY_MS) <= 0) {
		if (!run->folder)
			track_daemons(run);
		run->style.width = terminal_width(STDOUT_FILENO);
		more = output_tail_read(run->tail, &sink, error);
	}
	return more < 0 && more != -EPIPE ? more : 0;
}

/* It writes no file and buffers no output, so there is nothing to finish. */
static void end_at_once(int number)
{
	(void)number;
	_exit(EXIT_SUCCESS);
}

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate watch [RULE...] [--json]\n\n"
	     "Prints a line for each window that the daemon keeps from now on: its time,\n"
	     "duration, rule, uid, label and main cause. It goes on until Ctrl-C.\n");
	options_print(stdout, options);
	puts("\nExamples:\n"
	     "  sudo perfgate watch\n"
	     "  sudo perfgate watch slow-queries --json | jq -r .cause.reason");
}

int watch_main(int argc, char **argv)
{
	struct watch_run run = {0};
	const char *json = NULL;
	const char *help = NULL;
	const struct command_option options[] = {
		{"json", 0, NULL, "for scripts: each line is an entry of the report's 'kept'",
		 &json},
		{"folder", 0, "DIR", "the daemon's output (default: that of each running daemon)",
		 &run.folder},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	const int next = options_parse(argc, argv, options, &error);

	if (next < 0)
		return complain(EXIT_USAGE, &error);
	if (help) {
		print_help(options);
		return EXIT_SUCCESS;
	}
	for (int i = next; i < argc; i++)
		vec_push(&run.wanted.all, xstrdup(argv[i]));
	run.style = (struct line_style){
		.json = json, .colour = stdout_wants_colour(), .rule_columns = 1};
	run.tail = output_tail_new(&run.wanted, &run.style);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGINT, end_at_once);
	signal(SIGTERM, end_at_once);

	const int status = start(&run, &error) ?: watch(&run, &error);

	output_tail_free(run.tail);
	announcement_free(&run.latest);
	string_list_free(&run.wanted);
	string_list_free(&run.folders);
	vec_free(&run.daemons);
	return status ? complain(EXIT_FAILURE, &error) : EXIT_SUCCESS;
}
