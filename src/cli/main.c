#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cli/commands.h"

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{"record", record_main, "sample a target, only inside the windows that a rule opens"},
	{"list", list_main, "show probes, their fields, presets and events"},
	{"report", report_main, "explain a capture, or export it"},
	{"daemon", daemon_main, "run the rules of a config file, with metrics"},
	{"watch", watch_main, "print each window that the daemon keeps, as it happens"},
	{"check", check_main, "try what this kernel and these privileges allow"},
	{"status", status_main, "show the named rules that are running"},
	{"ctl", ctl_main, "open, close, pause or resume a named rule"},
};

static void print_usage(FILE *out)
{
	fputs("Usage: perfgate COMMAND [OPTION...]\n\n"
	      "Profiles only the moments that matter, at almost no cost between them.\n\n",
	      out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].summary);
	fputs("\nExample:\n"
	      "  sudo perfgate record -p 4211 --during func:handle_request --slower-than 5ms\n"
	      "  perfgate report\n\n"
	      "'perfgate COMMAND --help' describes a command.\n",
	      out);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_usage(stdout);
		return 0;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("perfgate " PERFGATE_VERSION);
		return 0;
	}
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(argv[1], commands[i].name))
			return commands[i].main(argc - 1, argv + 1);
	log_line(NULL, "unknown command '%s'; see 'perfgate --help'", argv[1]);
	return EXIT_USAGE;
}
