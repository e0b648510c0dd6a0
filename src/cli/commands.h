/* The commands. Each gets the arguments from its own name on, and returns the exit status. */
#pragma once

#define DEFAULT_CAPTURE "perfgate.db"

enum {
	EXIT_USAGE = 2,
};

int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int daemon_main(int argc, char **argv);
int watch_main(int argc, char **argv);
int list_main(int argc, char **argv);
int check_main(int argc, char **argv);
int status_main(int argc, char **argv);
int ctl_main(int argc, char **argv);
