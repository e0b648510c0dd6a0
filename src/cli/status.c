/* perfgate status: shows the named rules, from their maps alone. */
#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <string.h>
#include <sys/param.h>

#include "os/bpffs.h"
#include "os/clock.h"
#include "model/counters.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/user.h"
#include "gate/pins.h"

enum shown_state {
	SHOWN_RUNNING,
	SHOWN_PAUSED,
	SHOWN_STARTING,
	SHOWN_STALE,
};

static const char *const state_names[] = {"running", "paused", "starting", "stale"};

static enum shown_state state_of(const struct named_rule *rule)
{
	if (rule->is_starting)
		return SHOWN_STARTING;
	if (!rule->view.live)
		return SHOWN_STALE;
	return rule->view.enabler.paused ? SHOWN_PAUSED : SHOWN_RUNNING;
}

static struct counters counters_of(const struct named_rule *rule)
{
	struct counters counters = {};

#define X(id, field, is_loss, help) counters.value[COUNTER_##id] = rule->view.stats.field;
	COUNTERS(X)
#undef X
	return counters;
}

/* Only while it is live: nothing says when a stale rule ended. */
static double blind_share_of(const struct named_rule *rule)
{
	const struct counters counters = counters_of(rule);

	return counters_blind_share(&counters, now_ns() - rule->view.stats.started_ns);
}

static const char *mode_name(const struct named_rule *rule)
{
	static const char *const names[] = {
		[PG_AUTO] = "auto", [PG_OPEN] = "open", [PG_CLOSED] = "closed"};

	return rule->view.enabler.mode < ARRAY_SIZE(names) ? names[rule->view.enabler.mode]
							   : "unknown";
}

static json_t *json_of(const struct named_rule *rule)
{
	const struct pg_stats *stats = &rule->view.stats;
	json_t *counters = json_pack("{sI}", "windows_seen", (json_int_t)stats->windows_seen);

	for (size_t i = 0; i < COUNTER_COUNT; i++)
		json_object_set_new(counters, counter_info[i].name,
				    json_integer((json_int_t)counters_of(rule).value[i]));
	return json_pack("{ss ss ss ss sI sI sI sI sb sb so so}", "name", rule->name, "state",
			 state_names[state_of(rule)], "mode", mode_name(rule), "pacer",
			 stats->pacer, "pid", (json_int_t)stats->owner_pid, "mapped_bytes",
			 (json_int_t)stats->mapped_bytes, "open_windows",
			 (json_int_t)stats->open_windows, "slower_than_ns",
			 (json_int_t)stats->slower_than_ns, "auto_threshold",
			 stats->threshold_is_auto != 0, "pinned", rule->is_pinned, "blind_share",
			 rule->view.live ? json_real(blind_share_of(rule)) : json_null(),
			 "counters", counters);
}

static void print_json(const struct named_rules *rules)
{
	json_t *list = json_array();

	vec_for_each(rule, &rules->list)
		json_array_append_new(list, json_of(rule));

	json_t *root = json_pack("{si so}", "version", 1, "rules", list);

	json_dumpf(root, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
	putchar('\n');
	json_decref(root);
}

static bool has_losses(const struct named_rule *rule)
{
	for (size_t i = 0; i < COUNTER_COUNT; i++)
		if (counter_info[i].is_loss && counters_of(rule).value[i])
			return true;
	return false;
}

static void print_table(const struct named_rules *rules)
{
	int width = 4;

	vec_for_each(rule, &rules->list)
		width = MAX(width, (int)strlen(rule->name));
	printf("%-*s  %-8s %-6s %-6s %9s %10s %8s %9s\n", width, "RULE", "STATE", "MODE", "PACER",
	       "MAPPED", "WINDOWS", "KEPT", "SAMPLES");
	vec_for_each(rule, &rules->list) {
		const struct pg_stats *stats = &rule->view.stats;

		printf("%-*s  %-8s %-6s %-6s %9s %10llu %8llu %9llu\n", width, rule->name,
		       state_names[state_of(rule)], mode_name(rule), stats->pacer,
		       format_bytes(stats->mapped_bytes).text, stats->windows_seen,
		       stats->windows_kept, stats->samples);
	}
}

static void print_remarks(const struct named_rules *rules, bool in_detail)
{
	vec_for_each(rule, &rules->list) {
		if (state_of(rule) == SHOWN_STALE)
			printf("%s: its perfgate died; the next one to use the name clears this.\n",
			       rule->name);
		else if (!in_detail && has_losses(rule))
			printf("%s: something was lost or shed; see 'perfgate status %s'.\n",
			       rule->name, rule->name);
		if (rule->view.live && rule->view.stats.detached_ns)
			printf("%s: blind for %.3g%% of the time, when the budget had its probes "
			       "detached.\n",
			       rule->name, 100 * blind_share_of(rule));
		if (rule->view.live && rule->view.stats.threshold_is_auto)
			printf("%s: keeps windows over %s now (--slower-than auto).\n", rule->name,
			       format_duration(rule->view.stats.slower_than_ns).text);
		if (in_detail && !rule->is_pinned)
			printf("%s: it started without a bpffs, so 'ctl' and bpftool cannot reach "
			       "it.\n",
			       rule->name);
	}
}

static void print_counters(const struct named_rule *rule)
{
	const struct pg_stats *stats = &rule->view.stats;

	if (rule->view.live)
		printf("\nRun by pid %u for %s. Windows open now: %llu.\n", stats->owner_pid,
		       format_duration(now_ns() - stats->started_ns).text, stats->open_windows);
	for (size_t i = 0; i < COUNTER_COUNT; i++) {
		uint64_t value = counters_of(rule).value[i];
		const char *unit = strrchr(counter_info[i].name, '_');

		if (value && unit && !strcmp(unit, "_ns"))
			printf("%12s  %s\n", format_duration(value).text, counter_info[i].help);
		else if (value)
			printf("%12" PRIu64 "  %s\n", value, counter_info[i].help);
	}
}

static int show(const char *bpffs, const char *name, bool json, struct error *error)
{
	auto_with(named_rules_free) struct named_rules rules = {};
	const int result = pins_list(bpffs, name, &rules, error);

	if (result)
		return result;
	if (json) {
		print_json(&rules);
	} else if (!rules.list.count && bpffs_default_is_unusable(bpffs)) {
		puts("No rule of a daemon is running.");
	} else if (!rules.list.count) {
		printf("No rule is pinned in %s. 'record --name' and 'daemon' pin theirs.\n",
		       bpffs);
	} else {
		print_table(&rules);
		for (size_t i = 0; name && i < rules.list.count; i++)
			print_counters(&rules.list.items[i]);
		print_remarks(&rules, name);
	}
	return stdout_finish(error);
}

static void print_help(const struct command_option *options)
{
	puts("Usage: perfgate status [RULE] [--json]\n\n"
	     "Shows the rules of 'daemon' and 'record --name'; with RULE, its counters too.\n");
	options_print(stdout, options);
	puts("\nExamples:\n"
	     "  sudo perfgate status\n"
	     "  sudo perfgate status slow-queries --json");
}

int status_main(int argc, char **argv)
{
	const char *bpffs = BPFFS_DEFAULT;
	const char *json = NULL;
	const char *help = NULL;
	const struct command_option options[] = {
		{"json", 0, NULL, "for scripts, with every counter", &json},
		{"bpffs", 0, "DIR", "where rules are pinned (default: " BPFFS_DEFAULT ")", &bpffs},
		{"help", 'h', NULL, "show this help", &help},
		{},
	};
	struct error error;
	int next = options_parse(argc, argv, options, &error);

	if (next >= 0 && argc - next > 1)
		next = error_set(&error, -EINVAL, "status takes one rule, or none for all");
	if (next < 0)
		return complain(EXIT_USAGE, &error);
	if (help) {
		print_help(options);
		return EXIT_SUCCESS;
	}
	if (show(bpffs, argv[next], json, &error))
		return complain(EXIT_FAILURE, &error);
	return EXIT_SUCCESS;
}
