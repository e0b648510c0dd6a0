/* perfgate check: what this kernel and these privileges allow, found by trying rules on a child. */
#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "arch/machine.h"
#include "attach/features.h"
#include "attach/libbpf_log.h"
#include "base/error.h"
#include "base/format.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "gate/costs.h"
#include "os/bpffs.h"
#include "os/cgroup.h"
#include "os/clock.h"
#include "os/cpus.h"
#include "os/kernel_version.h"
#include "os/files.h"
#include "os/kallsyms.h"
#include "os/limits.h"
#include "perf/open.h"
#include "probe/target_runtimes.h"
#include "recorder/recorder.h"
#include "report/text/screen.h"
#include "rule/quantity.h"

#define DETAIL_COLUMN 24
#define TRIAL_KERNEL_FUNCTION KERNEL_SYSCALL_PREFIX "sys_" TRIAL_SYSCALL
#define ROUND_NS (3 * NS_PER_MS)
#define MAX_ROUNDS 100

/* What the child passes through in each round, for rules to name. */
#define TRIAL_FUNCTION "perfgate_trial"
#define TRIAL_USDT "perfgate:trial"
#define TRIAL_TRACEPOINT "task:task_rename"
#define TRIAL_SYSCALL "getppid"

struct trial_subject {
	pid_t pid;
	int socket_fd;
};

struct trial_option {
	const char *name; /* a rule option, or NULL for none */
	const char *value;
};

struct trial {
	struct trial_option triggers[2];
	struct trial_option sampling; /* with one, a window without samples is no success */
};

struct trial_result {
	size_t mapped_bytes;
	struct string_list notices;
};

/* A USDT probe is a no-op, and an ELF note of type 3 that gives its address and its names. */
#define USDT_SITE(provider, name)                                                                  \
	__asm__ volatile("1: nop\n"                                                                \
			 ".pushsection .note.stapsdt, \"\", \"note\"\n"                            \
			 ".balign 4\n"                                                             \
			 ".4byte 8, 3f - 2f, 3\n"                                                  \
			 ".asciz \"stapsdt\"\n"                                                    \
			 "2: .8byte 1b, 0, 0\n"                                                    \
			 ".asciz \"" provider "\", \"" name "\", \"\"\n"                           \
			 "3: .balign 4\n"                                                          \
			 ".popsection")

/* The link exports it, so that a stripped perfgate still has its name. */
void perfgate_trial(void);

__attribute__((noinline)) void perfgate_trial(void)
{
	const uint64_t until = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ROUND_NS;

	USDT_SITE("perfgate", "trial");
	prctl(PR_SET_NAME, "pg-trial");
	getppid();
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < until)
		continue;
}

/* As socketpair(), but the second end is an accepted one, which makes its owner a server. */
static bool connect_ends(int ends[2])
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t size = sizeof(address);
	auto_close int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	auto_close int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* With only a family, the kernel chooses an abstract name. */
	if (server < 0 || client < 0 || bind(server, &address, sizeof(address.sun_family)) ||
	    listen(server, 1) || getsockname(server, &address, &size) ||
	    connect(client, &address, size))
		return false;
	ends[1] = accept4(server, NULL, NULL, SOCK_CLOEXEC);
	ends[0] = ends[1] < 0 ? -1 : take_fd(&client);
	return ends[1] >= 0;
}

/* Call it before any thread starts. The child ends when its parent does. */
static int subject_start(struct trial_subject *subject, struct error *error)
{
	int ends[2];

	if (!connect_ends(ends))
		return error_with_remedy(error, -errno, "cannot make a socket");

	auto_close int ours = ends[0];
	auto_close int theirs = ends[1];

	subject->pid = fork();
	if (subject->pid < 0)
		return error_errno(error, "cannot start a process to try things on");
	if (subject->pid) {
		subject->socket_fd = take_fd(&ours);
		return 0;
	}
	close(ours);
	for (char turn; recv(theirs, &turn, 1, 0) == 1; send(theirs, &turn, 1, MSG_NOSIGNAL))
		perfgate_trial();
	_exit(0);
}

static void subject_stop(const struct trial_subject *subject)
{
	close(subject->socket_fd);
	waitpid(subject->pid, NULL, 0);
}

static bool subject_take_turn(const struct trial_subject *subject)
{
	char turn = '?';

	return send(subject->socket_fd, &turn, 1, MSG_NOSIGNAL) == 1 &&
	       recv(subject->socket_fd, &turn, 1, 0) == 1;
}

static int build_rule(struct rule *rule, const struct trial_subject *subject,
		      const struct trial *trial, struct error *error)
{
	auto_free char *pid = xasprintf("%d", subject->pid);
	const struct trial_option options[] = {{"pid", pid},	   {"frequency", "1000"},
					       {"budget", "none"}, trial->triggers[0],
					       trial->triggers[1], trial->sampling};
	int status = 0;

	for (size_t i = 0; i < ARRAY_SIZE(options) && !status; i++)
		if (options[i].name)
			status = rule_set(rule, options[i].name, options[i].value, error);
	return status ?: rule_finish(rule, error);
}

static int run_rounds(struct recorder *recorder, const struct trial_subject *subject,
		      bool needs_samples, struct error *error)
{
	struct recorder_status status;
	const uint64_t *counts = status.counters.value;

	for (int round = 0; round < MAX_ROUNDS; round++) {
		if (!subject_take_turn(subject))
			return error_set(error, -ECHILD, "the probed process died");
		recorder_flush(recorder);
		recorder_status(recorder, &status);
		if (counts[needs_samples ? COUNTER_SAMPLES : COUNTER_WINDOWS_KEPT])
			return 0;
	}
	if (counts[COUNTER_WINDOWS_KEPT])
		return error_set(error, -ENODATA,
				 "windows opened, but no sample came; use another pacer or event");
	return error_set(error, -ENODATA,
			 "it attached, but no window reached the capture; use another kind");
}

/* It listens only while a rule is set up. Notices are told on a thread of their own. */
static struct trial_result *_Atomic listener;

static void hear_notice(const struct rule *rule, const char *text)
{
	struct trial_result *result = listener;

	(void)rule;
	if (!result)
		return;
	vec_for_each(known, &result->notices.all)
		if (!strcmp(*known, text))
			return;
	vec_push(&result->notices.all, xstrdup(text));
}

static int record(const struct trial_subject *subject, const struct trial *trial,
		  const char *folder, struct trial_result *result, struct error *error)
{
	auto_free char *capture = xasprintf("%s/trial.db", folder);
	struct rule *rule = rule_new();
	struct recorder_options options = {
		.rule = rule, .owner = -1, .group = -1, .notice = hear_notice, .done_fd = -1};
	struct recorder *recorder = NULL;
	int status = build_rule(rule, subject, trial, error) ?: loop_start(&options.loop, error);

	listener = trial->sampling.name ? result : NULL;
	if (!status)
		status = recorder_open(&options, &recorder, error);
	listener = NULL;
	if (!status)
		status = recorder_start(recorder, capture, error);
	if (!status) {
		struct recorder_status started;

		recorder_status(recorder, &started);
		result->mapped_bytes = started.mapped_bytes;
		status = run_rounds(recorder, subject, trial->sampling.name, error);
	}
	recorder_free(recorder);
	loop_stop(options.loop);
	rule_free(rule);
	return status;
}

static int remove_entry(const char *path, const struct stat *file, int type, struct FTW *walk)
{
	(void)file, (void)type, (void)walk;
	return remove(path);
}

/* Succeeds once the capture holds what TRIAL asks for. Notices that are new join RESULT's. */
static int trial_run(const struct trial_subject *subject, const struct trial *trial,
		     struct trial_result *result, struct error *error)
{
	auto_free char *folder = xasprintf("%s/perfgate-check-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	sigset_t endings, before;
	int status;

	/* Ctrl-C waits until the folder is gone. */
	sigemptyset(&endings);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &endings, &before);
	if (mkdtemp(folder)) {
		status = record(subject, trial, folder, result, error);
		nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
	} else {
		status = error_set(error, -EROFS,
				   "cannot make a folder for a trial capture: %s; set TMPDIR to "
				   "one that is writable",
				   strerror(errno));
	}
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status;
}

enum finding {
	FINDING_OK,
	FINDING_NOTE,
	FINDING_ABSENT, /* recording works without it */
	FINDING_FAILED,
	FINDING_COUNT,
};

struct checkup {
	struct screen screen;
	struct trial_subject subject;
	struct trial_result result;
	unsigned int findings[FINDING_COUNT];
	struct error last_failure;
};

/* A probe that both opens and closes makes a window from one round to the next. */
static const struct trigger_kind {
	const char *name;
	const char *use;
	struct trial trial;
} trigger_kinds[] = {
	{"request", "requests that a server answers", {.triggers = {{"during", "request"}}}},
	{"func:",
	 "calls of a program's functions",
	 {.triggers = {{"during", "func:" TRIAL_FUNCTION}}}},
	{"uprobe:",
	 "entries to a program's functions",
	 {.triggers = {{"on", "uprobe:" TRIAL_FUNCTION}, {"off", "uprobe:" TRIAL_FUNCTION}}}},
	{"uretprobe:",
	 "returns from them",
	 {.triggers = {{"on", "uretprobe:" TRIAL_FUNCTION}, {"off", "uretprobe:" TRIAL_FUNCTION}}}},
	{"usdt:",
	 "a program's own probes",
	 {.triggers = {{"on", "usdt:" TRIAL_USDT}, {"off", "usdt:" TRIAL_USDT}}}},
	{"tp:",
	 "the kernel's tracepoints",
	 {.triggers = {{"on", "tp:" TRIAL_TRACEPOINT}, {"off", "tp:" TRIAL_TRACEPOINT}}}},
	{"syscall:", "system calls", {.triggers = {{"during", "syscall:" TRIAL_SYSCALL}}}},
	{"kernel:",
	 "calls of the kernel's functions",
	 {.triggers = {{"during", "kernel:" TRIAL_KERNEL_FUNCTION}}}},
	{"kprobe:",
	 "entries to them, and with kretprobe:, returns",
	 {.triggers = {{"on", "kprobe:" TRIAL_KERNEL_FUNCTION},
		       {"off", "kretprobe:" TRIAL_KERNEL_FUNCTION}}}},
};

/* CGROUP is a descriptor, or -1. */
static int try_event(int cgroup, struct error *error)
{
	const struct perf_event_attr dummy = {
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY, .disabled = 1};
	auto_close int event =
		perf_open(dummy, perf_on_cpu(sched_getcpu(), cgroup), "a perf event", error);

	return event < 0 ? event : 0;
}

static int try_btf(struct error *error)
{
	libbpf_log_begin();

	struct btf *types = btf__load_vmlinux_btf();

	if (!types)
		return error_set(error, -ENOENT,
				 "cannot read /sys/kernel/btf/vmlinux; mount /sys, or boot "
				 "a kernel that was built with CONFIG_DEBUG_INFO_BTF");
	btf__free(types);
	return 0;
}

static int try_privileges(struct error *error)
{
	const int status = require_tracing_privileges(error) ?: require_no_lockdown(error);

	if (status)
		return status;

	auto_close int program = load_empty_program(BPF_PROG_TYPE_KPROBE, false);

	if (program < 0)
		return error_with_remedy(error, program,
					 "cannot load a BPF program, as in an unprivileged "
					 "container");
	return try_event(-1, error);
}

static int try_cgroups(struct error *error)
{
	auto_free char *root = NULL;
	const int status = cgroup_folder("/", &root, error);

	if (status)
		return status;

	auto_close int cgroup = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (cgroup < 0)
		return error_with_remedy(error, -errno, "cannot open %s", root);
	return try_event(cgroup, error);
}

static int try_bpffs(struct error *error)
{
	const int status = bpffs_check(BPFFS_DEFAULT, error);

	if (!status && eaccess(BPFFS_DEFAULT, W_OK))
		return error_with_remedy(error, -errno, "cannot write to " BPFFS_DEFAULT);
	return status;
}

static void tell(struct checkup *checkup, enum finding finding, const char *name,
		 const char *detail)
{
	static const struct {
		const char *word;
		const char *colour;
	} marks[FINDING_COUNT] = {{"ok", "32"}, {"note", "33"}, {"no", "33"}, {"FAIL", "1;31"}};

	if (checkup->screen.colour)
		printf("  \033[%sm%-4s\033[0m", marks[finding].colour, marks[finding].word);
	else
		printf("  %-4s", marks[finding].word);
	printf("  %-16s", name);
	screen_wrap(&checkup->screen, DETAIL_COLUMN, DETAIL_COLUMN, "%s", detail);
	fflush(stdout);
	checkup->findings[finding]++;
}

/* Tells USE if STATUS is 0, and else the error, as a finding of this SEVERITY. */
static bool judge(struct checkup *checkup, const char *name, const char *use, int status,
		  const struct error *error, enum finding severity)
{
	if (!status) {
		tell(checkup, FINDING_OK, name, use);
		return true;
	}
	tell(checkup, severity, name,
	     strcmp(error->text, checkup->last_failure.text) ? error->text : "for the same reason");
	checkup->last_failure = *error;
	return false;
}

static bool check_basics(struct checkup *checkup)
{
	struct utsname system;
	struct error error;

	uname(&system);
	printf("Linux %s on %s\n", system.release, system.machine);

	const bool has_types = judge(checkup, "BTF", "the kernel describes its types",
				     try_btf(&error), &error, FINDING_FAILED);

	return judge(checkup, "privileges", "BPF programs load, and perf events open",
		     try_privileges(&error), &error, FINDING_FAILED) &&
	       has_types;
}

/* Returns the first trial that worked, or NULL. */
static const struct trial *check_probes(struct checkup *checkup)
{
	const struct trial *working = NULL;
	struct error error;

	screen_heading(&checkup->screen, "Triggers");
	for (size_t i = 0; i < ARRAY_SIZE(trigger_kinds); i++) {
		const struct trigger_kind *kind = &trigger_kinds[i];
		const int status =
			trial_run(&checkup->subject, &kind->trial, &checkup->result, &error);
		const bool is_limit = status == -EMFILE || status == -ENOBUFS || status == -EROFS;

		if (judge(checkup, is_limit ? "limits" : kind->name, kind->use, status, &error,
			  is_limit ? FINDING_FAILED : FINDING_ABSENT))
			working = working ?: &kind->trial;
		if (is_limit)
			return NULL;
	}
	if (!working)
		tell(checkup, FINDING_FAILED, "triggers", "none works; mend one of the above");
	return working;
}

static void check_sampling(struct checkup *checkup, struct trial trial)
{
	static const struct {
		const char *name;
		const char *use;
		struct trial_option option;
		enum finding severity;
	} ways[] = {
		{"timer pacer", "CPU time, from a BPF timer", {"pacer", "timer"}, FINDING_FAILED},
		{"ioctl pacer", "any event and any scope", {"pacer", "ioctl"}, FINDING_FAILED},
		{"always pacer", "events that never stop", {"pacer", "always"}, FINDING_FAILED},
		{"PMU", "hardware events, such as -e cycles", {"event", "cycles"}, FINDING_ABSENT},
	};
	struct error error;

	screen_heading(&checkup->screen, "Sampling");
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		/* `auto` does without the timer on such a machine. */
		const bool avoided = i == 0 && (some_cpus_are_tickless() || kernel_is_real_time());

		trial.sampling = ways[i].option;
		judge(checkup, ways[i].name, ways[i].use,
		      trial_run(&checkup->subject, &trial, &checkup->result, &error), &error,
		      avoided ? FINDING_ABSENT : ways[i].severity);
	}

	const struct costs costs = costs_measure();
	auto_free char *detail =
		xasprintf("%s an interrupt; %s a uprobe, %s if it is single-stepped",
			  format_duration(costs.tick_ns).text, format_duration(costs.trap_ns).text,
			  format_duration(costs.trap_ns + costs.step_ns).text);

	tell(checkup, FINDING_OK, "costs", detail);
}

static void check_surroundings(struct checkup *checkup)
{
	struct error error;

	screen_heading(&checkup->screen, "Surroundings");
	judge(checkup, "cgroups", "targets for --cgroup", try_cgroups(&error), &error,
	      FINDING_ABSENT);
	judge(checkup, "bpffs", "pins for --name, ctl and bpftool", try_bpffs(&error), &error,
	      FINDING_ABSENT);
	if (!kallsyms_shows_addresses())
		tell(checkup, FINDING_ABSENT, "kernel symbols",
		     "/proc/kallsyms shows no addresses, so kernel frames have no names; grant "
		     "CAP_SYSLOG, and set kernel.kptr_restrict below 2");
	else
		tell(checkup, FINDING_OK, "kernel symbols", "names for kernel frames");
}

static void check_limits(struct checkup *checkup)
{
	struct rlimit files = {0};

	getrlimit(RLIMIT_NOFILE, &files);

	auto_free char *descriptors =
		xasprintf("%llu (ulimit -n)", (unsigned long long)files.rlim_cur);
	auto_free char *rings = xasprintf("a rule's rings take %s",
					  format_bytes(checkup->result.mapped_bytes).text);
	auto_free char *rate =
		xasprintf("up to %ld Hz (kernel.perf_event_max_sample_rate)",
			  read_kernel_number("/proc/sys/kernel/perf_event_max_sample_rate", 0));

	screen_heading(&checkup->screen, "Limits");
	tell(checkup, FINDING_OK, "open files", descriptors);
	tell(checkup, FINDING_OK, "locked memory", rings);
	tell(checkup, FINDING_OK, "sample rate", rate);
	vec_for_each(notice, &checkup->result.notices.all)
		tell(checkup, FINDING_NOTE, "", *notice);
}

static void check_by_recording(struct checkup *checkup)
{
	struct error error;

	if (subject_start(&checkup->subject, &error)) {
		tell(checkup, FINDING_FAILED, "limits", error.text);
		return;
	}

	const struct trial *working = check_probes(checkup);

	if (working) {
		check_sampling(checkup, *working);
		check_surroundings(checkup);
		check_limits(checkup);
	}
	subject_stop(&checkup->subject);
	string_list_free(&checkup->result.notices);
}

static int check(void)
{
	struct checkup checkup = {.screen = {.out = stdout, .colour = stdout_wants_colour()}};
	struct error error;

	raise_limits();
	if (check_basics(&checkup))
		check_by_recording(&checkup);
	if (checkup.findings[FINDING_FAILED])
		puts("\nperfgate cannot record here until what failed is mended.");
	else if (checkup.findings[FINDING_ABSENT])
		puts("\nperfgate can record here, without what is marked 'no'.");
	else
		puts("\nperfgate can record here.");
	if (stdout_finish(&error))
		return complain(EXIT_FAILURE, &error);
	return checkup.findings[FINDING_FAILED] ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void tell_runtime(struct checkup *checkup, const struct target_runtime *runtime)
{
	const struct runtime_build *build = runtime->build;
	auto_free char *name = text_escape(build->name, NULL);
	auto_free char *frames = build->refusal ? xasprintf("only native ones: %s", build->refusal)
						: xstrdup(build->ops->gives);
	auto_free char *pauses = runtime->pause.count ? xasprintf("collector pauses, from %s",
								  runtime->pause.items[0].text)
						      : target_runtime_lack(runtime);

	screen_heading(&checkup->screen, "%s, in %s", name, runtime->path);
	tell(checkup, build->refusal ? FINDING_ABSENT : FINDING_OK, "frames", frames);
	tell(checkup, runtime->pause.count ? FINDING_OK : FINDING_ABSENT, "--during gc", pauses);
}

static int check_process(pid_t pid)
{
	struct checkup checkup = {.screen = {.out = stdout, .colour = stdout_wants_colour()}};
	const struct process_status process = process_status_of(pid);
	auto_with(target_runtimes_free) struct target_runtimes runtimes = {0};
	auto_with(pid_list_free) struct pid_list roots = {0};
	auto_with(pid_list_free) struct pid_list tree = {0};
	struct error error;

	if (!process.alive) {
		error_set(&error, -ESRCH, "there is no process %d; find its pid with pgrep", pid);
		return complain(EXIT_FAILURE, &error);
	}
	raise_limits();
	vec_push(&roots.pids, process.pid);
	pids_in_trees(&roots, &tree);

	const struct probe_target target = {.pids = tree.pids.items, .pid_count = tree.pids.count};
	const int status =
		target_runtimes_find(&target, (struct runtime_query){true, ""}, &runtimes, &error);

	/* A kernel thread has no files. */
	if (status && status != -ENOENT)
		return complain(EXIT_FAILURE, &error);

	auto_free char *name = text_escape(process.name, NULL);

	printf("Process %d (%s)%s\n", process.pid, name,
	       tree.pids.count > 1 ? " and its descendants" : "");
	vec_for_each(runtime, &runtimes.all)
		tell_runtime(&checkup, runtime);
	if (!runtimes.all.count)
		puts("\nNo Python, JVM, Go or Node was found: its stacks will have native frames.");
	return stdout_finish(&error) ? complain(EXIT_FAILURE, &error) : EXIT_SUCCESS;
}

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate check [-p PID]\n\n"
	     "Shows what this kernel and these privileges allow, with a remedy for each lack.\n"
	     "It tries every kind of trigger and every pacer on a child of its own.\n\n"
	     "'FAIL' marks what stops recording, and makes the exit status 1. 'no' marks\n"
	     "what only some rules need, such as kprobes or a PMU.\n");
	options_print(stdout, options);
	puts("\nExamples:\n"
	     "  sudo perfgate check\n"
	     "  sudo perfgate check -p 4211");
}

int check_main(int argc, char **argv)
{
	const char *pid_text = NULL;
	const char *help = NULL;
	const struct command_option options[] = {
		{"pid", 'p', "PID",
		 "instead, show this process's language runtime, and what perfgate can do with it",
		 &pid_text},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	uint64_t pid = 0;
	int next = options_parse(argc, argv, options, &error);

	if (next >= 0 && next < argc)
		next = error_set(&error, -EINVAL,
				 "check takes no arguments; -p PID checks a process, and "
				 "'perfgate daemon --check' a config file");
	if (next >= 0 && pid_text && parse_count(pid_text, 1, INT_MAX, &pid, &error))
		next = error_prefix(&error, -EINVAL, "--pid");
	if (next < 0)
		return complain(EXIT_USAGE, &error);
	if (!help)
		return pid ? check_process((pid_t)pid) : check();
	print_help(options);
	return EXIT_SUCCESS;
}
