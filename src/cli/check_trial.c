#include "cli/check_trial.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "os/clock.h"
#include "os/limits.h"
#include "recorder/recorder.h"

#define ROUND_NS (3 * NS_PER_MS)
#define MAX_ROUNDS 100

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

int subject_start(struct trial_subject *subject, struct error *error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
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

void subject_stop(const struct trial_subject *subject)
{
	close(subject->socket_fd);
	waitpid(subject->pid, NULL, 0);
}

static bool subject_take_turn(const struct trial_subject *subject)
{
	char turn = 0;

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

static void keep_notice(struct trial_result *result, const char *text)
{
	vec_for_each(known, &result->notices.all)
		if (!strcmp(*known, text))
			return;
	vec_push(&result->notices.all, xstrdup(text));
}

/* Only this thread listens: what it hears comes from setting the rule up. */
static __thread struct trial_result *listener;

static void hear_notice(const struct rule *rule, const char *text)
{
	(void)rule;
	if (listener)
		keep_notice(listener, text);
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

int trial_run(const struct trial_subject *subject, const struct trial *trial,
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
