/* perfgate record: runs one rule until its target, its time or its user says stop. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/memory.h"
#include "capture/file.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/record_lines.h"
#include "cli/record_summary.h"
#include "cli/user.h"
#include "os/limits.h"
#include "rule/quantity.h"
#include "rule/value.h"

#define REDRAW_NS (500 * NS_PER_MS)

/* As timeout(1) uses them. */
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

/* The command: forked first, and held back until the rule is armed. A zeroed one is none. */
struct child {
	pid_t pid;
	char *path;
	int release_fd;
	bool ended;
	int wait_status;
};

static int check_program(const char *path)
{
	struct stat file;

	if (stat(path, &file))
		return EXIT_NOT_FOUND;
	return S_ISREG(file.st_mode) && !access(path, X_OK) ? 0 : EXIT_CANNOT_RUN;
}

/* The probes need the file before it runs, so execvp() would look too late. */
static int find_program(const char *name, char **path)
{
	const char *search = getenv("PATH");
	auto_free char *folders = xstrdup(search ? search : "/usr/bin:/bin");
	int status = EXIT_NOT_FOUND;

	if (strchr(name, '/')) {
		*path = xstrdup(name);
		return check_program(name);
	}
	for (char *rest = folders, *folder; status && *name && (folder = strsep(&rest, ":"));) {
		free(*path);
		*path = xasprintf("%s/%s", *folder ? folder : ".", name);

		const int found = check_program(*path);

		status = found == EXIT_NOT_FOUND ? status : found;
	}
	return status;
}

static void __attribute__((noreturn))
run_when_released(const char *path, char **argv, int release_fd)
{
	char go;

	if (read(release_fd, &go, sizeof(go)) != sizeof(go))
		_exit(EXIT_OWN_FAILURE);
	execvp(path, argv);

	const int cause = errno;

	fprintf(stderr, "perfgate: cannot run %s: %s\n", path, strerror(cause));
	_exit(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

/* Returns 0 or an exit status. The child gets the signal mask and the limits of this moment. */
static int child_fork(struct child *child, char **argv, struct error *error)
{
	const int status = find_program(argv[0], &child->path);
	int ends[2];

	if (status == EXIT_NOT_FOUND)
		return error_set(error, status, "%s: command not found; give its path", argv[0]);
	if (status)
		return error_set(error, status, "cannot run %s: it is not an executable file",
				 argv[0]);

	/* An inherited SIG_IGN would throw its exit status away. */
	signal(SIGCHLD, SIG_DFL);

	const pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (pid < 0) {
		error_errno(error, "cannot start %s", argv[0]);
		return EXIT_OWN_FAILURE;
	}
	close(ends[!pid]);
	if (!pid)
		run_when_released(child->path, argv, ends[0]);
	child->pid = pid;
	child->release_fd = ends[1];
	return 0;
}

static void child_release(struct child *child)
{
	if (child->pid && write(child->release_fd, "", 1) == 1)
		close(take_fd(&child->release_fd));
}

/* Notes whether it has ended. */
static void child_poll(struct child *child)
{
	if (child->pid && !child->ended)
		child->ended = waitpid(child->pid, &child->wait_status, WNOHANG) == child->pid;
}

/* As a shell would give it. */
static int child_exit_status(const struct child *child)
{
	return WIFSIGNALED(child->wait_status) ? 128 + WTERMSIG(child->wait_status)
					       : WEXITSTATUS(child->wait_status);
}

/* One that was never released ends without running. */
static void child_free(struct child *child)
{
	if (child->pid && child->release_fd >= 0) {
		close(child->release_fd);
		waitpid(child->pid, NULL, 0);
	}
	free(child->path);
}

struct record_run {
	struct rule *rule;
	const char *capture;
	uint64_t duration_ns; /* 0: no limit */
	char **command;	      /* or NULL */
	struct child child;
	int signal_fd;
	int done_fd;
	struct loop *loop;
	struct recorder *recorder;
	struct record_lines lines;
	struct signalfd_siginfo interruption; /* zeroed if there was none */
};

static void print_help(const struct command_option *own)
{
	puts("Usage: perfgate record [RULE-OPTIONS] TARGET [-d DURATION] [-o FILE]\n"
	     "where TARGET is -p PID[,PID], --cgroup PATH, -a, or -- COMMAND...\n\n"
	     "Samples the target only inside the windows that the rule's triggers open.\n"
	     "With no rule, it keeps the slowest requests that the target serves.\n\n"
	     "Options:");
	options_print(stdout, own);
	putchar('\n');
	options_print_rule(stdout);
	puts("\nExamples:\n"
	     "  perfgate record -p 4211 -d 30s\n"
	     "  perfgate record -p 4211 --during func:handle_request --slower-than 5ms\n"
	     "  perfgate record -p 4211 --during syscall:fsync --slower-than 20ms -d 30s\n"
	     "  perfgate record --cgroup system.slice/app.service --during reclaim\n"
	     "  perfgate record -p 900 --on usdt:postgresql:query__start \\\n"
	     "      --off usdt:postgresql:query__done --label 'str(arg0)' --slower-than 50ms\n\n"
	     "Ctrl-C finishes the capture. A command that is still running then is asked to\n"
	     "end. The exit status is the command's; 125 is perfgate's own failure, 126 a\n"
	     "command that cannot run, and 127 one that was not found.");
}

static int read_duration(const char *typed, uint64_t *ns, struct error *error)
{
	auto_free char *text = NULL;
	const int status = value_read(typed, &text, error) ?: parse_duration(text, ns, error);

	if (!status && !*ns)
		return error_set(error, -EINVAL,
				 "'%s' would record nothing; for no limit, leave the option out",
				 text);
	return status;
}

/* Returns 0, a negative errno, or 1 when the help was all that was wanted. */
static int parse_arguments(struct record_run *run, int argc, char **argv, struct error *error)
{
	const char *duration = NULL;
	const char *help = NULL;
	const struct command_option own[] = {
		{"duration", 'd', "D", "stop after this long", &duration},
		{"output", 'o', "FILE",
		 "the capture (default " DEFAULT_CAPTURE "); an earlier one is kept as FILE.old",
		 &run->capture},
		{"help", 'h', NULL, "show this help", &help},
		{0},
	};
	const int rest = options_parse_rule(argc, argv, own, run->rule, error);

	if (rest < 0)
		return rest;
	if (help) {
		print_help(own);
		return 1;
	}
	if (duration && read_duration(duration, &run->duration_ns, error))
		return error_prefix(error, -EINVAL, "--duration");
	if (rest < argc && run->rule->target != TARGET_NONE)
		return error_set(error, -EINVAL,
				 "'%s' would be a command to run, but there is a target already; "
				 "give only one",
				 argv[rest]);
	if (rest < argc) {
		run->rule->target = TARGET_COMMAND;
		run->command = argv + rest;
	}
	return rule_finish(run->rule, error);
}

static int catch_signals(struct record_run *run, struct error *error)
{
	static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGCHLD};
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
		struct sigaction inherited;

		/* Under nohup, a hang-up is not to end the recording. */
		if (caught[i] != SIGHUP || sigaction(SIGHUP, NULL, &inherited) ||
		    inherited.sa_handler != SIG_IGN)
			sigaddset(&signals, caught[i]);
	}
	sigprocmask(SIG_BLOCK, &signals, NULL);
	/* Neither a closed stderr nor a limit on file size may cost the capture. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	run->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	run->done_fd = eventfd(0, EFD_CLOEXEC);
	if (run->signal_fd < 0 || run->done_fd < 0)
		return error_with_remedy(error, -errno, "cannot wait for signals");
	return 0;
}

static int start_capture(const struct record_run *run, struct error *error)
{
	const bool had_one = !access(run->capture, F_OK);
	const int status = capture_set_aside(run->capture, error)
				   ?: recorder_start(run->recorder, run->capture, error);

	if (status && had_one)
		capture_put_back(run->capture);
	return status;
}

static int arm(struct record_run *run, struct error *error)
{
	raise_limits();

	int status = catch_signals(run, error) ?: loop_start(&run->loop, error);

	if (status)
		return status;

	const struct recorder_options options = {
		.rule = run->rule,
		.loop = run->loop,
		.command_pid = run->child.pid,
		.command_path = run->child.path,
		.owner = sudo_owner().user,
		.group = sudo_owner().group,
		.notice = print_notice,
		.done_fd = run->done_fd,
	};

	status = recorder_open(&options, &run->recorder, error);
	if (status)
		return status;
	/* Only now that nothing about the rule can fail. */
	return start_capture(run, error);
}

/* Returns whether the user wants to stop. */
static bool take_signal(struct record_run *run)
{
	struct signalfd_siginfo signal;

	if (read(run->signal_fd, &signal, sizeof(signal)) != sizeof(signal))
		return false;
	child_poll(&run->child);
	if (signal.ssi_signo != SIGCHLD)
		run->interruption = signal;
	return signal.ssi_signo != SIGCHLD;
}

static void wait_for_end(struct record_run *run, uint64_t start)
{
	const uint64_t end = run->duration_ns ? start + run->duration_ns : PG_NEVER;
	const bool live = isatty(STDERR_FILENO);
	struct pollfd fds[] = {{.fd = run->signal_fd, .events = POLLIN},
			       {.fd = run->done_fd, .events = POLLIN}};

	child_poll(&run->child);
	for (uint64_t now; !run->child.ended && (now = now_ns()) < end;) {
		const struct timespec wait =
			timespec_of(live && end - now > REDRAW_NS ? REDRAW_NS : end - now);
		struct recorder_status status;

		if (live) {
			recorder_status(run->recorder, &status);
			record_lines_show(&run->lines, &status);
			status_line_draw(run->rule, &status, now - start);
		}
		if (ppoll(fds, ARRAY_SIZE(fds), &wait, NULL) > 0 &&
		    (fds[1].revents || take_signal(run)))
			break;
	}
	status_line_clear();
}

/* Waits for the command, until a further signal. Returns the exit status. */
static int end_command(struct record_run *run, enum recorder_outcome outcome)
{
	const int interruption = (int)run->interruption.ssi_signo;
	/* A terminal has sent its Ctrl-C to the command as well. */
	const bool knows = outcome == RECORDER_TARGET_GONE ||
			   (interruption && run->interruption.ssi_code == SI_KERNEL);

	child_poll(&run->child);

	const bool cut_short = !run->child.ended && !knows;

	if (cut_short)
		kill(run->child.pid, interruption ? interruption : SIGTERM);
	while (!run->child.ended)
		if (take_signal(run))
			return 128 + (int)run->interruption.ssi_signo;

	const int status = child_exit_status(&run->child);

	/* Ending it for -d or --max-windows is what the user asked for. */
	return cut_short && !interruption && status == 128 + SIGTERM ? 0 : status;
}

static int record(struct record_run *run, struct error *error)
{
	struct recorder_status status;

	recorder_status(run->recorder, &status);
	fprintf(stderr, "perfgate: using the %s pacer%s\n", pacer_name(status.pacer),
		run->command || run->duration_ns ? "" : "; Ctrl-C stops");
	fputs("perfgate: recording\n", stderr);

	const uint64_t start = now_ns();

	record_lines_init(&run->lines, run->capture);
	child_release(&run->child);
	wait_for_end(run, start);

	const uint64_t elapsed_ns = now_ns() - start;
	const int failure = recorder_stop(run->recorder, error);

	recorder_status(run->recorder, &status);

	const int exit_status = run->command ? end_command(run, status.outcome) : 0;

	record_lines_finish(&run->lines);
	print_summary(run->rule, &status, elapsed_ns, run->capture);
	return failure ?: exit_status;
}

static int run_command_line(struct record_run *run, int argc, char **argv)
{
	struct error error = {0};
	int status = parse_arguments(run, argc, argv, &error);

	if (status)
		return status > 0 ? EXIT_SUCCESS : complain(EXIT_OWN_FAILURE, &error);
	if (run->command && (status = child_fork(&run->child, run->command, &error)))
		return complain(status, &error);
	if (arm(run, &error))
		return complain(EXIT_OWN_FAILURE, &error);
	status = record(run, &error);
	return status < 0 ? complain(EXIT_OWN_FAILURE, &error) : status;
}

int record_main(int argc, char **argv)
{
	struct record_run run = {
		.rule = rule_new(), .capture = DEFAULT_CAPTURE, .signal_fd = -1, .done_fd = -1};
	const int status = run_command_line(&run, argc, argv);

	record_lines_free(&run.lines);
	recorder_free(run.recorder);
	loop_stop(run.loop);
	child_free(&run.child);
	cleanup_fd(&run.signal_fd);
	cleanup_fd(&run.done_fd);
	rule_free(run.rule);
	return status;
}
