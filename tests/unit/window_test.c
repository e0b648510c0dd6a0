/* A window's life in BPF. Each row is a rule, what happens when, and what must come of it. */
#include <alloca.h>
#include <bpf/bpf.h>
#include <perfgate/gate_abi.h>
#include <sched.h>
#include <stdio.h>

#include "base/memory.h"
#include "records.h"
#include "seeded.h"

#include "window_test.skel.h"

#define MS 1000000ULL
#define EPOCH (1000 * MS)

struct life {
	const char *name;
	struct pg_config rule; /* what differs from a plain pair of probes */
	const char *events;    /* NAME@MILLISECOND, from the table below */
	/* The windows' records; then, after a bar, the figures that are not zero. */
	const char *outcome;
};

/* clang-format off */
#define CALLS .nesting = PG_NEST_USER_FRAME, .follows_calls = 1, .probes_user_code = 1
#define TIMEOUT(ms) .lifetime_ns = (ms) * MS, .deadline_end = PG_END_TIMEOUT
#define FOR(ms) .nesting = PG_NEST_IGNORE, .lifetime_ns = (ms) * MS, .deadline_end = PG_END_CLOSE
#define AUTO .auto_threshold = 1, .slower_than_ns = MS, .after_ns = MS
#define KEYED .has_key = 1
#define SLOWER_THAN(ms) .slower_than_ns = (ms) * MS, .after_ns = (ms) * MS

static const struct life lives[] = {
	{"open", {0}, "open@1", "| open=1"},
	{"close", {0}, "open@1 close@6", "keep close 1-6 running=5 | timed=1"},
	{"stray_close", {0}, "close@1 open@2 close@3 close@4",
	 "keep close 2-3 running=1 | timed=1 strays=2"},
	{"closed_gate", {0}, "gate-closed@0 open@1 close@2", "|"},
	{"only_ticks_inside_are_samples", {.after_ns = 2 * MS},
	 "tick@0 open@1 tick@2 tick@4 close@6 tick@7",
	 "keep close 1-6 running=3 unsampled=2 | timed=1 samples=1"},

	{"second_open_abandons", {0}, "open@1 open@3 close@6",
	 "keep abandoned 1-3 running=2; keep close 3-6 running=3 | timed=1"},
	{"second_open_is_ignored", {.nesting = PG_NEST_IGNORE}, "open@1 open@3 close@6",
	 "keep close 1-6 running=5 | timed=1"},
	{"second_open_nests", {.nesting = PG_NEST_COUNT}, "open@1 open@2 close@3 close@6",
	 "keep close 1-6 running=5 | timed=1"},
	{"kernel_call_recurses", {.nesting = PG_NEST_KERNEL_FRAME},
	 "open@1 open-inner@2 close-inner@3 close@6", "keep close 1-6 running=5 | timed=1"},
	{"kernel_call_repeats", {.nesting = PG_NEST_KERNEL_FRAME}, "open@1 open@3 close@6",
	 "keep abandoned 1-3 running=2; keep close 3-6 running=3 | timed=1"},
	{"user_call_recurses", {CALLS}, "call@1 call-inner@2 return-inner@3 return@6",
	 "keep close 1-6 running=5 | timed=1"},
	{"user_call_repeats", {CALLS}, "call@1 call@3 return@6",
	 "keep abandoned 1-3 running=2; keep close 3-6 running=3 | timed=1"},
	{"user_call_is_left_unseen", {CALLS}, "call-inner@1 return@4",
	 "keep abandoned 1-4 running=3 |"},
	{"user_call_is_parked", {CALLS}, "call@1 call-fiber@3 return-fiber@4 tick@5 return@9",
	 "keep close 3-4 running=1; keep close 1-9 running=2 unsampled=6 | timed=2"},
	{"parked_call_is_abandoned_at_its_timeout", {CALLS, TIMEOUT(5)},
	 "call@1 call-fiber@3 return-fiber@4 sweep@8",
	 "keep close 3-4 running=1; keep abandoned 1-6 running=2 unsampled=3 | timed=1"},
	{"unwatched_call_is_abandoned_at_its_timeout", {CALLS, TIMEOUT(5)},
	 "call@1 detach@2 sweep@8", "keep abandoned 1-6 running=5 |"},
	{"user_call_outlasts_its_probes", {CALLS}, "call@1 detach@2 stop@3",
	 "keep abandoned 1-3 running=2 |"},

	{"timeout_by_the_sweep", {TIMEOUT(5)}, "open@1 sweep@5 sweep@8 close@9 close@10",
	 "keep timeout 1-6 running=5 | timed=1 strays=1"},
	{"timeout_by_a_late_close", {TIMEOUT(5)}, "open@1 tick@7 close@9",
	 "keep timeout 1-6 running=5 | timed=1"},
	{"timeout_by_a_late_open", {TIMEOUT(5)}, "open@1 open@9",
	 "keep timeout 1-6 running=5 | open=1 timed=1"},
	{"timeout_owes_nested_closes", {.nesting = PG_NEST_COUNT, TIMEOUT(5)},
	 "open@1 open@2 sweep@7 close@8 close@9 close@10",
	 "keep timeout 1-6 running=5 | timed=1 strays=1"},
	{"timeout_opens_nothing_inside_the_call", {CALLS, TIMEOUT(5)},
	 "call@1 sweep@7 call-inner@8 return-inner@9 return@10 call@11",
	 "keep timeout 1-6 running=5 | open=1 timed=1"},
	{"timeout_asleep", {TIMEOUT(5)}, "open@1 sleep@2 sweep@8",
	 "keep timeout 1-6 running=1 blocked=4 | timed=1 stuck=1"},
	{"fixed_length", {FOR(5)}, "open@1 open@3 sweep@8", "keep close 1-6 running=5 | timed=1"},
	{"exit", {0}, "open@1 exit@4", "keep exit 1-4 running=3 | timed=1"},
	{"exit_while_the_sweep_ends_the_window", {FOR(5)},
	 "open@1 sweep-claim@7 exit@8 sweep-finish@9", "keep close 1-6 running=5 | timed=1"},
	{"stop", {0}, "open@1 stop@4 close@5", "keep stop 1-4 running=3 | timed=1"},
	{"abandon", {0}, "open@1 abandon@4", "keep abandoned 1-4 running=3 |"},

	{"too_fast", {SLOWER_THAN(5)}, "open@1 close@5 open@10 close@15",
	 "keep close 10-15 unsampled=5 | timed=2 too_fast=1"},
	{"too_fast_with_samples", {.slower_than_ns = 5 * MS}, "open@1 tick@2 close@3",
	 "discard close 1-3 running=2 | timed=1 too_fast=1 samples=1"},
	{"baseline", {SLOWER_THAN(5), .baseline = 1}, "open@1 tick@2 close@3 open@4 exit@5",
	 "baseline close 1-3 running=2 | timed=2 too_fast=2 samples=1"},
	{"time_for_the_client_is_not_slow", {SLOWER_THAN(5)},
	 "open@1 excuse@4 close@8 open@10 excuse@11 close@16",
	 "keep close 10-16 running=1 unsampled=5 | timed=2 too_fast=1"},
	{"auto_keeps_few_that_look_typical_at_first", {AUTO},
	 "auto-start@0 open@1 close@3 open@4 close@6 open@7 close@13",
	 "keep close 1-3 running=1 unsampled=1; keep close 7-13 running=5 unsampled=1 | timed=3 "
	 "too_fast=1"},
	{"auto_needs_a_place_but_for_the_very_slow", {AUTO},
	 "auto-median@0 open@1 close@5 open@10 close@16 open@20 close@27 open@30 close@50",
	 "keep close 10-16 running=2 unsampled=4; keep close 30-50 running=16 unsampled=4 | timed=4 "
	 "too_fast=2"},
	{"auto_picks_a_typical_window", {AUTO},
	 "auto-median@0 auto-pick@0 open@1 tick@3 close@4 open@5 tick@7 close@8",
	 "keep close 1-4 running=2 unsampled=1 | timed=2 too_fast=1 samples=1"},
	{"over_limit", {.limit_count = 1, .limit_ns = 10 * MS},
	 "open@1 close@2 open@3 tick@4 close@5 open@11 close@12",
	 "keep close 1-2 running=1; keep close 11-12 running=1 | timed=3 over_limit=1"},
	{"max_windows", {.max_windows = 1}, "open@1 close@2 open@3 close@4",
	 "keep close 1-2 running=1 | timed=1"},
	{"shed", {0}, "shed@0 open@1 tick@2 close@3", "| timed=1 over_budget=1"},
	{"shed_spares_an_open_window", {0}, "open@1 shed@2 tick@3 close@4",
	 "keep close 1-4 running=3 | timed=1 samples=1"},
	{"exhausted_budget", {0}, "open@1 exhaust@2 tick@3 close@7",
	 "keep close 1-7 running=2 unsampled=4 | timed=1"},

	{"sleep", {0}, "open@1 sleep@2 wake@6 resume@8 close@9",
	 "keep close 1-9 running=2 runnable=2 blocked=4 | timed=1 waits=1 wakes=1"},
	{"preemption", {0}, "open@1 preempt@2 resume@5 close@6",
	 "keep close 1-6 running=2 runnable=3 | timed=1 waits=1"},
	{"early_wait_is_not_reported", {.after_ns = 5 * MS},
	 "open@1 sleep@2 wake@3 resume@4 close@9",
	 "keep close 1-9 running=3 unsampled=5 | timed=1"},
	{"wake_just_before_the_switch", {0}, "open@1 wake@2 sleep@3 resume@8 close@9",
	 "keep close 1-9 running=3 runnable=5 | timed=1 waits=1"},
	{"missed_wake", {0}, "open@1 sleep@2 unseen-wake@6 resume@8 close@9",
	 "keep close 1-9 running=2 runnable=2 blocked=4 | timed=1 waits=1 unreported=1"},
	{"missed_wake_after_one_that_was_seen", {0},
	 "open@1 sleep@2 wake@3 resume@4 sleep@5 unseen-wake@9 resume@10 close@11",
	 "keep close 1-11 running=3 runnable=2 blocked=5 | timed=1 waits=2 wakes=1 unreported=1"},
	{"missed_wake_and_a_migration", {0},
	 "open@1 sleep@2 unseen-wake@4 migrate@7 resume@8 close@9",
	 "keep close 1-9 running=2 runnable=4 blocked=2 | timed=1 waits=1 unreported=1"},
	{"missed_switch_in", {0}, "open@1 preempt@2 unseen-resume@5 close@6",
	 "keep close 1-6 running=1 runnable=3 unsampled=1 lost=1 | timed=1 unreported=1"},
	{"missed_switch_in_at_an_unknown_time", {0}, "open@1 preempt@2 close@6",
	 "keep close 1-6 running=1 unsampled=4 | timed=1 unreported=1"},
	{"missed_wake_and_switch_in", {0}, "open@1 sleep@2 unseen-wake@6 unseen-resume@8 close@9",
	 "keep close 1-9 running=1 runnable=2 blocked=4 unsampled=1 lost=1 | timed=1 unreported=1"},
	{"missed_switch_in_past_the_timeout", {TIMEOUT(5)},
	 "open@1 sleep@2 unseen-wake@7 unseen-resume@9 close@10",
	 "keep timeout 1-6 running=1 blocked=4 lost=1 | timed=1 unreported=1"},
	{"a_tick_finds_a_missed_switch_in", {0},
	 "open@1 preempt@30 unseen-resume@31 tick@32 close@40",
	 "keep close 1-40 running=37 runnable=1 unsampled=1 | timed=1 samples=1 unreported=1"},
	{"switches_between_windows", {0}, "open@1 close@2 sleep@3 wake@4 resume@5 open@6 close@7",
	 "keep close 1-2 running=1; keep close 6-7 running=1 | timed=2"},
	{"thread_works_for_another_key", {0},
	 "open-keyed@1 tick@2 sleep@3 wake@6 resume@7 stop@9 tick@10",
	 "keep stop 1-9 running=4 runnable=1 blocked=3 | timed=1 samples=1 waits=1 wakes=1"},

	{"keys_overlap", {KEYED}, "open-a@1 open-b@2 close-a@3 close-a@4 close-b@6",
	 "keep close 1-3 running=2; keep close 2-6 running=4 | timed=2 strays=1"},
	{"repeated_key_abandons", {KEYED}, "open-a@1 open-a@3 close-a@6",
	 "keep abandoned 1-3 running=2; keep close 3-6 running=3 | timed=1"},
	{"repeated_key_nests", {KEYED, .nesting = PG_NEST_COUNT},
	 "open-a@1 open-a@2 close-a@3 close-a@6", "keep close 1-6 running=5 | timed=1"},
	{"key_times_out", {KEYED, TIMEOUT(5)}, "open-a@1 sweep@8 close-a@9 close-a@10",
	 "keep timeout 1-6 running=5 | timed=1 strays=1"},
	{"key_outlives_its_opener", {KEYED}, "open-a@1 exit@2 close-a@4",
	 "keep close 1-4 running=3 | timed=1"},

	{"wide_scope", {.scope = PG_SCOPE_PROCESS}, "open@1 tick@2 close@3 tick@4",
	 "keep close 1-3 running=2 | timed=1 samples=1"},
	{"a_burst_of_wide_windows_leaves_few_slots", {.scope = PG_SCOPE_PROCESS},
	 "burst@0 open@1 close@3 open@4 tick@5 close@6",
	 "keep close 1-3 running=2; keep close 4-6 running=2 | timed=2 samples=1 more_slots=7"},
	{"manual_gate_is_exempt", {SLOWER_THAN(50), TIMEOUT(2)},
	 "shed@0 manual-open@1 tick@2 sweep@5 manual-end@6 tick@7",
	 "still-open stop 1-1; keep close 1-6 running=5 | timed=1 samples=1"},
	{"users_switch", {.has_user_object = 1}, "on@1 tick@2 off@4 tick@5",
	 "keep close 1-4 running=3 | timed=1 samples=1"},
	{"users_switch_misses_a_turn", {.has_user_object = 1}, "on@1 off-later@4",
	 "keep abandoned 1-4 running=3 | lost=1"},
};
/* clang-format on */

/* Where the return addresses of a row's calls lie. */
enum frame_name {
	NO_FRAME,
	OUTER,
	INNER,
	FIBER,
	FRAME_NAMES
};

struct happening {
	const char *name;
	const char *program;
	union pg_action action; /* or whatever the program takes first */
	enum frame_name frame;
	uint64_t turn; /* or key */
	struct pg_sweep sweep;
};

static const struct happening events[] = {
	{"open", "run_probe", .action = {{.opens = 1}}, OUTER},
	{"open-inner", "run_probe", .action = {{.opens = 1}}, INNER},
	{"close", "run_probe", .frame = OUTER},
	{"close-inner", "run_probe", .frame = INNER},
	{"call", "run_probe", .action = {{.opens = 1, .point = PG_AT_ENTRY}}, OUTER},
	{"call-inner", "run_probe", .action = {{.opens = 1, .point = PG_AT_ENTRY}}, INNER},
	{"call-fiber", "run_probe", .action = {{.opens = 1, .point = PG_AT_ENTRY}}, FIBER},
	{"return", "run_probe", .action = {{.point = PG_AT_EXIT}}, OUTER},
	{"return-inner", "run_probe", .action = {{.point = PG_AT_EXIT}}, INNER},
	{"return-fiber", "run_probe", .action = {{.point = PG_AT_EXIT}}, FIBER},
	{"on", "run_command", .action.cookie = PERFGATE_REQUEST_SWITCH_ON, .turn = 1},
	{"off", "run_command", .action.cookie = PERFGATE_REQUEST_SWITCH_OFF, .turn = 1},
	{"off-later", "run_command", .action.cookie = PERFGATE_REQUEST_SWITCH_OFF, .turn = 2},
	{"open-a", "run_key_probe", .action = {{.opens = 1}}, .turn = 'a'},
	{"open-b", "run_key_probe", .action = {{.opens = 1}}, .turn = 'b'},
	{"close-a", "run_key_probe", .turn = 'a'},
	{"close-b", "run_key_probe", .turn = 'b'},
	{"excuse", .program = "run_excuse"},
	{"open-keyed", .program = "run_keyed_open"},
	{"sleep", "run_switch_out", .action.cookie = true},
	{"preempt", "run_switch_out", .action.cookie = false},
	{"wake", .program = "run_wake"},
	{"resume", .program = "run_switch_in"},
	{"tick", .program = "run_tick"},
	{"exit", .program = "run_exit"},
	{"sweep", .program = "run_sweep"},
	{"sweep-claim", .program = "run_sweep_claim"},
	{"sweep-finish", .program = "run_sweep_finish"},
	{"stop", "run_sweep", .sweep = {.end_all = 1, .end = PG_END_STOP}},
	{"abandon", "run_sweep", .sweep = {.end_all = 1, .end = PG_END_ABANDONED}},
	{"manual-open", "run_sweep", .sweep = {.open_manual = 1}},
	{"manual-end", "run_sweep", .sweep = {.end_manual = 1, .end = PG_END_CLOSE}},
};

/* Reads the next of a row's events from *TEXT. Returns NULL if no program runs for it. */
static const struct happening *next_event(const char **text, char name[16], uint64_t *time)
{
	unsigned int ms;
	int length = 0;

	assert_int_equal(sscanf(*text, "%15[a-z-]@%u %n", name, &ms, &length), 2);
	*text += length;
	*time = EPOCH + ms * MS;
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		if (!strcmp(events[i].name, name))
			return &events[i];
	return NULL;
}

static void start_threshold(struct pg_shared *shared)
{
	shared->threshold = (struct pg_threshold){MS, MS, .places = 1};
	shared->fastest_ns = PG_NEVER / PG_SURE_MEDIANS;
	shared->early_places = 1;
}

static void act_as_loader(struct window_test_bpf *bpf, const char *name)
{
	const struct pg_enabler closed = {.mode = PG_CLOSED};
	const uint32_t key = 0;

	if (!strcmp(name, "shed"))
		bpf->bss->shared.budget = PG_BUDGET_SHED;
	else if (!strcmp(name, "exhaust"))
		bpf->bss->shared.budget = PG_BUDGET_EXHAUSTED;
	else if (!strcmp(name, "burst"))
		bpf->bss->shared.slot_count = PG_MAX_SLOTS;
	else if (!strcmp(name, "detach"))
		bpf->bss->call_settings.detached_at = bpf->bss->clock_ns;
	else if (!strcmp(name, "auto-start"))
		start_threshold(&bpf->bss->shared);
	else if (!strcmp(name, "auto-median"))
		bpf->bss->shared.threshold =
			(struct pg_threshold){5 * MS, 4 * MS, 20 * MS, .places = 1};
	else if (!strcmp(name, "auto-pick"))
		bpf->bss->shared.threshold.picks = 1;
	else if (!strcmp(name, "gate-closed"))
		bpf_map_update_elem(bpf_map__fd(bpf->maps.pg_enabler), &key, &closed, BPF_ANY);
	else
		fail_msg("no event is called %s", name);
}

/* Keeps the thread's times as the scheduler would. Returns whether no program sees the event. */
static bool act_as_scheduler(struct window_test_bpf__bss *state, const char *name)
{
	const bool resumes = strstr(name, "resume"), migrates = !strcmp(name, "migrate");

	if ((resumes || migrates) && state->queued_ns) {
		state->run_delay_ns += state->clock_ns - state->queued_ns;
		state->queued_ns = 0;
	}
	if (resumes)
		state->arrived_ns = state->clock_ns;
	if (migrates || strstr(name, "wake") || !strcmp(name, "preempt"))
		state->queued_ns = state->clock_ns;
	return migrates || strstr(name, "unseen-");
}

static void give_clause(struct window_test_bpf *bpf, const struct happening *event)
{
	const uint32_t number = PG_ENTRY_CLAUSE;
	const struct pg_clause clause = {
		.action = event->action,
		.key = {.source = PG_SOURCE_CONSTANT, .value = (int64_t)event->turn}};

	assert_false(bpf_map_update_elem(bpf_map__fd(bpf->maps.pg_clauses), &number, &clause, 0));
}

static void run_event(struct window_test_bpf *bpf, const struct happening *event,
		      const uint64_t *frame)
{
	const uint64_t arguments[] = {event->action.cookie, event->turn ?: (uintptr_t)frame};
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));
	struct bpf_program *program = bpf_object__find_program_by_name(bpf->obj, event->program);

	if (!strcmp(event->program, "run_key_probe"))
		give_clause(bpf, event);
	bpf->bss->shared.sweep = event->sweep;
	bpf->bss->shared.sweep.time = bpf->bss->clock_ns;
	bpf->bss->shared.sweep.allowance = ARRAY_SIZE(bpf->bss->windows);
	assert_int_equal(bpf_prog_test_run_opts(bpf_program__fd(program), &run), 0);
}

/* Loads the programs that LIFE needs. */
static int load(struct window_test_bpf *bpf, const struct life *life, unsigned int cpu_count)
{
	struct pg_config *config = &bpf->rodata->config;
	struct bpf_program *program;
	uint64_t time;
	char name[16];

	*config = life->rule;
	config->pacer = PG_PACER_ALWAYS;
	config->target = PG_TARGET_ALL;
	config->cpu_count = cpu_count;
	config->thread_capacity = 16;
	config->counts_strays = 1;
	config->brief_wait_ns = MS / 5;
	config->limit_ns = config->limit_ns ?: 1;
	bpf_map__set_max_entries(bpf->maps.pg_cpus, cpu_count);
	bpf_map__set_max_entries(bpf->maps.pg_histograms, cpu_count);
	bpf_map__set_max_entries(bpf->maps.pg_windows, config->thread_capacity);
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program, false);
	for (const char *text = life->events; *text;) {
		const struct happening *event = next_event(&text, name, &time);

		if (event)
			bpf_program__set_autoload(
				bpf_object__find_program_by_name(bpf->obj, event->program), true);
	}
	return window_test_bpf__load(bpf);
}

static void print_figure(FILE *out, const char *name, double value)
{
	if (value != 0)
		fprintf(out, " %s=%g", name, value);
}

static void print_window(FILE *out, const struct pg_window_record *window)
{
	static const char *const verdicts[] = {"keep", "baseline", "discard", "still-open"};
	static const char *const ends[] = {"close", "timeout", "exit", "stop", "abandoned"};
	const double start = (double)(window->start - EPOCH) / MS;

	fprintf(out, "%s %s %g-%g", verdicts[window->verdict], ends[window->end], start,
		start + (double)window->duration_ns / MS);
	print_figure(out, "running", (double)window->times.running / MS);
	print_figure(out, "runnable", (double)window->times.runnable / MS);
	print_figure(out, "blocked", (double)window->times.blocked / MS);
	print_figure(out, "unsampled", (double)window->times.unsampled / MS);
	print_figure(out, "lost", window->lost_samples);
}

static void print_outcome(FILE *out, const struct window_test_bpf *bpf, uint32_t cpu_number)
{
	const __u32 *records = bpf->bss->record_counts;
	struct pg_histogram histogram;
	struct pg_cpu cpu;
	uint64_t timed = 0;

	assert_false(bpf_map_lookup_elem(bpf_map__fd(bpf->maps.pg_cpus), &cpu_number, &cpu));
	assert_false(
		bpf_map_lookup_elem(bpf_map__fd(bpf->maps.pg_histograms), &cpu_number, &histogram));
	for (size_t i = 0; i < PG_BUCKETS; i++)
		timed += histogram.buckets[i];
	for (size_t i = 0; i < records[PG_RECORD_WINDOW]; i++) {
		print_window(out, &bpf->bss->windows[i]);
		fputs(i + 1 < records[PG_RECORD_WINDOW] ? "; " : " ", out);
	}
	fputc('|', out);
	print_figure(out, "open", cpu.counts.opened - cpu.counts.ended);
	print_figure(out, "timed", timed);
	print_figure(out, "too_fast", cpu.counts.too_fast);
	print_figure(out, "over_limit", cpu.counts.over_limit);
	print_figure(out, "over_budget", cpu.counts.over_budget);
	print_figure(out, "lost", cpu.counts.windows_lost);
	print_figure(out, "strays", cpu.counts.stray_closes);
	print_figure(out, "samples", records[PG_RECORD_SAMPLE]);
	print_figure(out, "waits", records[PG_RECORD_WAIT]);
	print_figure(out, "wakes", records[PG_RECORD_WAKE]);
	print_figure(out, "stuck", records[PG_RECORD_STUCK]);
	print_figure(out, "unreported", cpu.counts.switches_unreported);
	print_figure(out, "more_slots", (bpf->bss->shared.slot_count ?: 1) - 1);
}

static unsigned int stay_on_this_cpu(void)
{
	const int cpu = sched_getcpu();
	cpu_set_t only = {0};

	CPU_SET(cpu, &only);
	assert_int_equal(sched_setaffinity(0, sizeof(only), &only), 0);
	return cpu;
}

static void live(void **state)
{
	if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL) != 1) {
		print_message("needs the privileges to load BPF programs\n");
		skip();
	}

	const struct life *life = *state;
	const unsigned int cpu = stay_on_this_cpu();
	struct window_test_bpf *bpf = window_test_bpf__open();
	/* Above the thread's stack pointer, as a call that goes on is, under a sanitizer too. */
	uint64_t *stack = alloca(2 * sizeof(*stack));
	static uint64_t fiber_stack;
	const uint64_t *frames[FRAME_NAMES] = {
		[OUTER] = &stack[1], [INNER] = &stack[0], [FIBER] = &fiber_stack};
	char outcome[1024], name[16];

	assert_non_null(bpf);
	assert_int_equal(load(bpf, life, cpu + 1), 0);
	memset(stack, 1, 2 * sizeof(*stack));
	fiber_stack = 1;
	bpf->bss->shared.armed = 1;
	bpf->bss->shared.armed_at = EPOCH;
	for (const char *text = life->events; *text;) {
		uint64_t time;
		const struct happening *event = next_event(&text, name, &time);

		bpf->bss->clock_ns = time;
		if (event)
			run_event(bpf, event, frames[event->frame]);
		if (!act_as_scheduler(bpf->bss, name) && !event)
			act_as_loader(bpf, name);
	}

	FILE *out = fmemopen(outcome, sizeof(outcome), "w");

	print_outcome(out, bpf, cpu);
	fclose(out);
	if (strstr(life->events, "exit@"))
		assert_int_equal(bpf->bss->shared.entry_count, 0);
	window_test_bpf__destroy(bpf);
	assert_string_equal(outcome, life->outcome);
}

int main(void)
{
	struct CMUnitTest tests[ARRAY_SIZE(lives)];

	for (size_t i = 0; i < ARRAY_SIZE(lives); i++)
		tests[i] = (struct CMUnitTest){lives[i].name, live,
					       .initial_state = (void *)&lives[i]};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
