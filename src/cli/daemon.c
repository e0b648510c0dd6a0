/* perfgate daemon: runs the rules of a config file. */
#include <errno.h>

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "daemon/config.h"
#include "daemon/daemon.h"

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate daemon [-c FILE] [--check]\n\n"
	     "Runs every rule of a config file until it is stopped. SIGHUP reloads the file.\n");
	options_print(stdout, options);
	puts("\nA config file:\n"
	     "  [daemon]\n"
	     "  output = /var/lib/perfgate    # captures go to OUTPUT/RULE/*.db\n"
	     "  rotate = 10min\n"
	     "  disk-limit = 1GiB\n"
	     "  listen = 127.0.0.1:9477       # no listener without this; no authentication\n"
	     "  serve-labels = no             # whether profiles carry the text of labels\n\n"
	     "  [rule stalls]                 # its keys are the long options of 'record'\n"
	     "  cgroup = system.slice/app.service\n"
	     "  during = reclaim\n"
	     "  slower-than = 1ms\n\n"
	     "Examples:\n"
	     "  perfgate daemon --check -c perfgate.conf\n"
	     "  sudo perfgate daemon -c perfgate.conf\n"
	     "  sudo perfgate watch\n"
	     "  sudo perfgate report /var/lib/perfgate --since 10m\n"
	     "  curl 127.0.0.1:9477/metrics\n"
	     "  go tool pprof http://127.0.0.1:9477/debug/pprof/profile/stalls");
}

static int check_config(const char *path, struct error *error)
{
	auto_with(config_free) struct config config = {};
	int result = config_load(path, &config, error);

	if (result)
		return result;
	config_print(&config, stdout);
	return stdout_finish(error);
}

int daemon_main(int argc, char **argv)
{
	const char *path = CONFIG_DEFAULT_PATH;
	const char *check = NULL;
	const char *help = NULL;
	const struct command_option options[] = {
		{"config", 'c', "FILE", "the config file (default: " CONFIG_DEFAULT_PATH ")",
		 &path},
		{"check", 0, NULL, "read the file, show what it says, and start nothing", &check},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	int next = options_parse(argc, argv, options, &error);

	if (next >= 0 && next < argc)
		next = error_set(&error, -EINVAL, "unexpected '%s'; name a config file with -c",
				 argv[next]);
	if (next < 0)
		return complain(EXIT_USAGE, &error);
	if (help) {
		print_help(options);
		return EXIT_SUCCESS;
	}
	if (check ? check_config(path, &error) : daemon_run(path, &error))
		return complain(EXIT_FAILURE, &error);
	return EXIT_SUCCESS;
}
