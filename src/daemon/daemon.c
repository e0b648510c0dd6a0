#include "daemon/daemon.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/signalfd.h>

#include "os/bpffs.h"
#include "os/limits.h"
#include "base/log.h"
#include "daemon/announcement.h"
#include "daemon/routes.h"
#include "daemon/service_manager.h"

/* Without a watchdog, whose period is used instead. */
#define STUCK_AFTER_NS (60 * NS_PER_S)
#define LONGEST_START_NS (5 * NS_PER_S)
#define MALLOC_ARENAS 2
#define MALLOC_MMAP_BYTES (256 * 1024)

struct daemon {
	const char *config_path;
	int signal_fd;
	struct runner_table runners;
	struct routes routes;
	struct http *http;
	int announcement_fd;  /* for `watch` */
	uint64_t watchdog_ns; /* 0: none */
	uint64_t next_housekeeping;
	uint64_t next_watchdog;
	char *announcement; /* logged, with READY=1, once every rule has had its first try */
	bool was_stuck;
};

static int check_bpffs(const struct config *config, struct error *error)
{
	int result = 0;

	vec_for_each(entry, &config->rules)
		if (!result && !bpffs_default_is_unusable(entry->rule->bpffs))
			result = bpffs_check(entry->rule->bpffs, error);
	return result;
}

/* All that can fail comes before the first change, so that a bad config changes nothing. */
static int apply_settings(struct daemon *daemon, const struct config *config, struct error *error)
{
	auto_with(locked_folder_free) struct locked_folder folder = {};
	struct output_folder *output = daemon->runners.context.output;
	int result = check_bpffs(config, error);

	if (!result)
		result = output_claim(output, config->output, &folder, error);
	if (!result)
		result = http_listen(daemon->http, &config->listen, error);
	if (result)
		return result;
	announcement_renew(&daemon->announcement_fd, folder.path, config);
	output_configure(output, &folder, config->disk_limit);
	daemon->runners.context.rotate_ns = config->rotate_ns;
	daemon->routes.serves_labels = config->serve_labels;
	daemon->next_housekeeping = 0;
	return 0;
}

static int load_config(struct daemon *daemon, struct rule_changes *changes, struct error *error)
{
	auto_with(config_free) struct config config = {};
	int result = config_load(daemon->config_path, &config, error)
			     ?: apply_settings(daemon, &config, error);

	if (!result)
		*changes = runner_table_apply(&daemon->runners, &config);
	return result;
}

static void reload(struct daemon *daemon)
{
	struct rule_changes changes;
	struct error error;

	service_manager_notify("RELOADING=1\nMONOTONIC_USEC=%llu",
			       clock_ns(CLOCK_MONOTONIC) / NS_PER_US);
	if (load_config(daemon, &changes, &error)) {
		daemon->routes.last_reload_failed = true;
		log_line(NULL, "not reloaded, and nothing has changed: %s", error.text);
		if (!daemon->announcement)
			service_manager_notify("READY=1");
		return;
	}
	daemon->routes.last_reload_failed = false;
	free(daemon->announcement);
	daemon->announcement =
		xasprintf("reloaded (%u added, %u changed, %u removed, %u unchanged)",
			  changes.added, changes.changed, changes.removed, changes.unchanged);
}

static void report_states(struct daemon *daemon)
{
	unsigned int count[RUNNER_STATE_COUNT] = {};

	vec_for_each(runner, &daemon->runners.current.list)
		count[runner_state(*runner)]++;
	if (count[RUNNER_STARTING] || daemon->runners.leaving.list.count)
		return;

	auto_free char *states =
		xasprintf("%u running, %u waiting, %u failed, %u ended", count[RUNNER_RUNNING],
			  count[RUNNER_WAITING], count[RUNNER_FAILED], count[RUNNER_ENDED]);
	auto_free char *announcement = take(daemon->announcement);

	if (announcement)
		log_line(NULL, "%s: %s", announcement, states);
	service_manager_notify("%sSTATUS=Rules: %s%s", announcement ? "READY=1\n" : "", states,
			       daemon->routes.last_reload_failed
				       ? ". The last reload was refused; see the log"
				       : "");
}

/* The watchdog is fed only while every rule's records flow from its rings to its capture. */
static void feed_watchdog(struct daemon *daemon)
{
	auto_free char *stuck =
		runner_table_find_stuck(&daemon->runners, daemon->routes.stuck_after_ns);

	if (stuck && !daemon->was_stuck)
		log_line(stuck, "stuck; the daemon is unhealthy until it goes on");
	daemon->was_stuck = stuck;
	if (!stuck && daemon->watchdog_ns && now_ns() >= daemon->next_watchdog) {
		service_manager_notify("WATCHDOG=1");
		daemon->next_watchdog = now_ns() + daemon->watchdog_ns / 8;
	}
}

static void do_housekeeping(struct daemon *daemon)
{
	uint64_t now = now_ns();

	daemon->next_housekeeping = output_enforce(daemon->runners.context.output, now);
	if (daemon->watchdog_ns)
		daemon->next_housekeeping =
			MIN(daemon->next_housekeeping, now + daemon->watchdog_ns / 4);
	runner_table_tend(&daemon->runners);
	http_expire(daemon->http);
	feed_watchdog(daemon);
}

/* Returns false when it is time to stop. */
static bool take_signal(struct daemon *daemon)
{
	struct signalfd_siginfo info;

	if (read(daemon->signal_fd, &info, sizeof(info)) != sizeof(info))
		return true;
	if (info.ssi_signo != SIGHUP)
		return false;
	reload(daemon);
	eventfd_write(daemon->runners.context.changed_fd, 1);
	return true;
}

static void serve(struct daemon *daemon)
{
	enum {
		SIGNAL,
		CHANGE,
		PATH,
		CLIENT
	};
	eventfd_t ignored;

	for (;;) {
		if (now_ns() >= daemon->next_housekeeping)
			do_housekeeping(daemon);

		struct pollfd fds[] = {
			[SIGNAL] = {.fd = daemon->signal_fd, .events = POLLIN},
			[CHANGE] = {.fd = daemon->runners.context.changed_fd, .events = POLLIN},
			[PATH] = {.fd = path_watcher_fd(daemon->runners.context.paths),
				  .events = POLLIN},
			[CLIENT] = {.fd = http_fd(daemon->http), .events = POLLIN},
		};
		uint64_t now = now_ns();
		const struct timespec timeout =
			timespec_of(MAX(daemon->next_housekeeping, now) - now);

		ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
		if (fds[PATH].revents)
			path_watcher_dispatch(daemon->runners.context.paths);
		if (fds[CLIENT].revents)
			http_accept(daemon->http);
		if (fds[CHANGE].revents && !eventfd_read(fds[CHANGE].fd, &ignored)) {
			runner_table_tend(&daemon->runners);
			report_states(daemon);
		}
		if (fds[SIGNAL].revents && !take_signal(daemon))
			return;
	}
}

/* Before any thread starts, so that all of them inherit it. Returns a signalfd. */
static int prepare_process(void)
{
	sigset_t signals;

	raise_limits();
	/* Or each thread would keep the most memory that it ever needed. */
	mallopt(M_ARENA_MAX, MALLOC_ARENAS);
	mallopt(M_MMAP_THRESHOLD, MALLOC_MMAP_BYTES);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
}

static int start(struct daemon *daemon, struct error *error)
{
	struct runner_context *context = &daemon->runners.context;
	struct rule_changes changes;

	daemon->watchdog_ns = service_manager_watchdog_ns();
	routes_init(&daemon->routes, &daemon->runners, daemon->watchdog_ns ?: STUCK_AFTER_NS);
	daemon->http = http_new(&daemon->routes.handler);
	daemon->announcement = xstrdup("ready");
	start_slots_init(&context->slots, LONGEST_START_NS);
	context->paths = path_watcher_new();
	context->output = output_new();
	context->health_check_ns = daemon->routes.stuck_after_ns / 2;
	context->changed_fd = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
	daemon->signal_fd = prepare_process();
	if (context->changed_fd < 0 || daemon->signal_fd < 0)
		return error_errno(error, "cannot start the daemon");
	return loop_start(&context->loop, error) ?: load_config(daemon, &changes, error);
}

static void finish(struct daemon *daemon)
{
	struct runner_context *context = &daemon->runners.context;

	runner_table_stop(&daemon->runners);
	http_free(daemon->http);
	runner_table_free(&daemon->runners);
	path_watcher_free(context->paths);
	loop_stop(context->loop);
	output_free(context->output);
	cleanup_fd(&context->changed_fd);
	cleanup_fd(&daemon->signal_fd);
	cleanup_fd(&daemon->announcement_fd);
	free(daemon->announcement);
}

int daemon_run(const char *config_path, struct error *error)
{
	struct daemon daemon = {
		.config_path = config_path,
		.announcement_fd = -1,
		.runners = {.lock = PTHREAD_MUTEX_INITIALIZER},
	};
	int result = start(&daemon, error);

	if (!result) {
		serve(&daemon);
		service_manager_notify("STOPPING=1");
		log_line(NULL, "stopping");
	}
	finish(&daemon);
	return result;
}
