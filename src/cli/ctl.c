/* perfgate ctl: steers a named rule through its pinned enabler. */
#include <errno.h>
#include <string.h>

#include "os/bpffs.h"
#include "os/clock.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "gate/pins.h"

#define PATIENCE_NS (10 * NS_PER_S)
#define LOOK_EVERY_US 5000

static const struct ctl_action {
	const char *name;
	bool sets_mode; /* else it sets `paused` */
	struct pg_enabler value;
	const char *help;
} actions[] = {
	{"open", true, {.mode = PG_OPEN}, "sample the whole target, whatever the triggers say"},
	{"close", true, {.mode = PG_CLOSED}, "sample nothing"},
	{"auto", true, {.mode = PG_AUTO}, "let the triggers decide again"},
	{"pause", false, {.paused = 1}, "detach the probes and unmap the rings"},
	{"resume", false, {.paused = 0}, "undo pause"},
};

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate ctl RULE open|close|auto|pause|resume\n\n"
	     "Steers a rule of 'daemon' or 'record --name', and returns once it has obeyed.\n");
	for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
		printf("  %-7s %s\n", actions[i].name, actions[i].help);
	putchar('\n');
	options_print(stdout, options);
	puts("\nExample:\n"
	     "  sudo perfgate record -p 4211 --manual --name job    # in another terminal\n"
	     "  sudo perfgate ctl job open; sleep 2; sudo perfgate ctl job close");
}

static const struct ctl_action *find_action(const char *name, struct error *error)
{
	struct nearest nearest = {.wanted = name};

	for (size_t i = 0; i < ARRAY_SIZE(actions); i++) {
		if (!strcmp(name, actions[i].name))
			return &actions[i];
		nearest_offer(&nearest, actions[i].name);
	}
	error_set(error, -EINVAL, "'%s' is not open, close, auto, pause or resume%s", name,
		  nearest_hint(&nearest));
	return NULL;
}

static bool agrees(const struct ctl_action *action, const struct pg_enabler *enabler)
{
	return action->sets_mode ? enabler->mode == action->value.mode
				 : !enabler->paused == !action->value.paused;
}

/* So that the next command of a script runs with the gate as it asked. */
static int wait_until_obeyed(const char *bpffs, const char *name, const struct ctl_action *action,
			     struct error *error)
{
	uint64_t deadline = now_ns() + PATIENCE_NS;
	struct pins_view view;

	for (;; usleep(LOOK_EVERY_US)) {
		int result = pins_read(bpffs, name, &view, error);

		/* With --max-windows, a close may be what ends the rule. */
		if (result == -ENOENT || result == -EAGAIN)
			return 0;
		if (result)
			return result;
		if (!agrees(action, &view.enabler))
			return error_set(error, -EBUSY,
					 "another command changed rule '%s' meanwhile", name);
		if (agrees(action, &view.stats.obeyed))
			break;
		if (!view.live || now_ns() > deadline)
			return error_set(error, -ETIMEDOUT,
					 "rule '%s' has not obeyed; see what pid %u has printed, "
					 "and whether it is stopped",
					 name, view.stats.owner_pid);
	}
	if (action->sets_mode && view.enabler.paused)
		fprintf(stderr, "perfgate: rule '%s' is paused, so this waits for 'resume'\n",
			name);
	return 0;
}

static int steer(const char *bpffs, const char *name, const struct ctl_action *action,
		 struct error *error)
{
	int result = action->sets_mode ? pins_set_mode(bpffs, name, action->value.mode, error)
				       : pins_set_paused(bpffs, name, action->value.paused, error);

	if (result == -ENOENT && bpffs_default_is_unusable(bpffs))
		return error_prefix(error, result,
				    "'ctl' needs a rule's pins, and the bpffs is read-only");
	return result ?: wait_until_obeyed(bpffs, name, action, error);
}

int ctl_main(int argc, char **argv)
{
	const char *bpffs = BPFFS_DEFAULT;
	const char *help = NULL;
	const struct command_option options[] = {
		{"bpffs", 0, "DIR", "where rules are pinned (default: " BPFFS_DEFAULT ")", &bpffs},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	int next = options_parse(argc, argv, options, &error);

	if (next >= 0 && !help && argc - next != 2)
		next = error_set(&error, -EINVAL,
				 "usage: perfgate ctl RULE open|close|auto|pause|resume");
	if (next < 0)
		return complain(EXIT_USAGE, &error);
	if (help) {
		print_help(options);
		return EXIT_SUCCESS;
	}

	const struct ctl_action *action = find_action(argv[next + 1], &error);

	if (!action)
		return complain(EXIT_USAGE, &error);
	if (steer(bpffs, argv[next], action, &error))
		return complain(EXIT_FAILURE, &error);
	return EXIT_SUCCESS;
}
