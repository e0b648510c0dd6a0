/* Options, durations, events, probe syntax and conditions, without a kernel. */
#include "probe_support.h"

#include <linux/perf_event.h>

#include "os/clock.h"
#include "base/nearest.h"
#include "cli/options.h"
#include "rule/quantity.h"
#include "rule/trigger.h"

#define SPAN "during=func:f"

static void durations_are_exact(UNUSED void **state)
{
	static const struct {
		const char *text;
		uint64_t ns;
	} cases[] = {
		{"0", 0},
		{"7ns", 7},
		{"500us", 500000},
		{"1.5ms", 1500000},
		{".25s", 250000000},
		{"10min", 600 * NS_PER_S},
		{"2 S", 2000000000},
		{"0.000000001s", 1},
		{"1m30s", 90 * NS_PER_S},
		{"1h 2min 3.5s", 3723500 * NS_PER_MS},
		{"1s500ms", 1500 * NS_PER_MS},
		{"10 minutes", 600 * NS_PER_S},
		{"3µs", 3000},
		{"3650d", 315360000 * NS_PER_S},
	};
	uint64_t ns;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_done(parse_duration(cases[i].text, &ns, &last.error));
		assert_int_equal(ns, cases[i].ns);
	}
}

static void mistyped_values_name_the_cause(UNUSED void **state)
{
	static const char *const cases[][5] = {
		{"for example 5ms", SPAN, "slower-than=5"},
		{"neither auto nor a duration", SPAN, "slower-than=automatic"},
		{"--key pairs --on with --off", SPAN, "key=arg0"},
		{"is not one value, or two", "on=uprobe:a", "off=uprobe:b", "key=arg0,"},
		{"is not one value, or two", "on=uprobe:a", "off=uprobe:b", "key=arg0,arg1,arg2"},
		{"not a duration", SPAN, "after=-1ms"},
		{"unknown unit", SPAN, "after=1e3ms"},
		{"decimal comma; write a point, as in 0.05s", SPAN, "after=0,05s"},
		{"as in 0.050s", SPAN, "after=0,050s"},
		{"write 1000ms or 1.000ms", SPAN, "after=1,000ms"},
		{"thousands separator", SPAN, "after=1 000ms"},
		{"thousands separator", SPAN, "frequency=10,000"},
		{"thousands separator", SPAN, "limit=1_000/s"},
		{"thousands separator", SPAN, "event=cs/period=1’000/"},
		{"as in 0.5%", SPAN, "budget=0,5%"},
		{"such as 4096", "during=syscall:write if count > 4,096"},
		{"unit after its last number", SPAN, "after=1m30"},
		{"from the largest", SPAN, "after=30s1m"},
		{"each unit once", SPAN, "after=1s 1s"},
		{"not a duration", SPAN, "after=1:30"},
		{"for no limit, write none", SPAN, "budget=0"},
		{"for no limit, write none", SPAN, "budget=0%"},
		{"for no limit, write none", SPAN, "budget=0.00"},
		{"from 1 to", SPAN, "max-windows=0"},
		{"from 1 to", SPAN, "limit=0/s"},
		{"a rule has one cgroup", SPAN, "cgroup=a.slice,b.slice"},
		{"a rule has one cgroup", SPAN, "cgroup=a.slice/, b.slice/"},
		{"a rule has one cgroup", SPAN, "cgroup=\"a.slice\" \"b.slice\""},
		{"a rule has one cgroup", SPAN, "cgroup=a.service b.service"},
		{"a rule has one cgroup", SPAN, "cgroup=/a /b"},
		{"taken literally", SPAN, "cgroup=user.slice/user-$UID.slice"},
		{"typographic dash", SPAN, "cgroup=redis–server.service"},
		{"quote \" has no partner", SPAN, "cgroup=\"a.slice"},
		{"quote ' has no partner", SPAN, "cgroup=a.slice'"},
		{"quote ” has no partner", "during=func:f”"},
		{"a rule has one span", "during=func:a, func:b"},
		{"a rule has one span", "during=\"func:/x:a\", \"func:/x:b\""},
		{"a rule has one span", "during=syscall:read,write"},
		{"repeat the option", "on=usdt:p:a usdt:p:b"},
		{"repeat the option", "on=tp:a:b,tp:a:c"},
		{"taken literally", "during=func:~/app:f"},
		{"taken literally", "bpf=$HOME/a.o"},
		{"limit of 3650 days", SPAN, "after=99999999999999999999999s"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(make_rule(cases[i] + 1), cases[i][0]);
}

static void bad_options_name_the_cause(UNUSED void **state)
{
	static const char *const cases[][5] = {
		{"did you mean 'slower-than'", "slower_then=1s"},
		{"did you mean 'reclaim'", "during=reclam"},
		{"did you mean 'func:'", "during=fun:f"},
		{"'uprobe:'", "on=uprobes:f"},
		{"give it to --during", "on=func:f"},
		{"give it to --on", "during=tp:a:b"},
		{"usdt:[BINARY:]PROVIDER:NAME", "on=usdt:name"},
		{"kprobe:FUNCTION", "on=kprobe:a:b"},
		{"did you mean 'page-faults'", SPAN, "event=page-fault"},
		{"no modifier", SPAN, "event=cycles:u"},
		{"cycles/period=1000/", SPAN, "event=cycles/period=5"},
		{"given twice", SPAN, "event=faults,page-faults"},
		{"given twice", SPAN, SPAN},
		{"has no rate", SPAN, "count=cs/period=2/"},
		{"-F 100000", SPAN, "frequency=100001"},
		{"--frequency and --period", SPAN, "frequency=1", "period=1"},
		{"--during and --on", SPAN, "on=a:b"},
		{"--off and --for", "on=a:b", "off=a:c", "for=1s"},
		{"--pid and --all", SPAN, "pid=1", "all"},
		{"needs --off", "on=a:b"},
		{"need --on", "off=a:b"},
		{"needs --name", "manual"},
		{"drop --scope", "manual", "name=a", "scope=cpu"},
		{"not a name", SPAN, "name=../a"},
		{"one clock", SPAN, "pacer=timer", "event=cs"},
		{"--scope thread or cpu", SPAN, "pacer=timer", "scope=process"},
		{"no window could be kept", SPAN, "slower-than=2s", "timeout=1s"},
		{"nothing could be sampled", "on=a:b", "for=1ms", "after=1ms"},
		{"needs --slower-than", SPAN, "baseline=10"},
		{"from 1ms to 5min", SPAN, "before=0"},
		{"from 1ms to 5min", SPAN, "before=301s"},
		{"--before", SPAN, "before=-1s"},
		{"-e page-faults", SPAN, "data"},
		{"percentage", SPAN, "budget=101"},
		{"from 256 to 65528", SPAN, "stacks=auto,70000"},
		{"not a whole number", SPAN, "pid=1,x"},
		{"both yes and no", SPAN, "data=yes", "data=no"},
		{"not yes or no", SPAN, "data=maybe"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(make_rule(cases[i] + 1), cases[i][0]);
}

/* Gives an option COUNT values, numbered from 1 after BEFORE. */
static int set_many(const char *name, const char *before, size_t count)
{
	int err = 0;

	forget_last(NULL);
	last.rule = rule_new();
	for (size_t i = 1; i <= count && !err; i++) {
		auto_free char *value = xasprintf("%s%zu", before, i);

		err = rule_set(last.rule, name, value, &last.error);
	}
	return err;
}

static void lists_end_at_their_limits(UNUSED void **state)
{
	static const struct {
		const char *name;
		const char *before;
		size_t limit;
	} cases[] = {
		{"on", "uprobe:f", 128}, {"event", "r", 8}, {"count", "r", 4}, {"pid", "", 4096}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *message = xasprintf("limited to %zu ", cases[i].limit);

		assert_done(set_many(cases[i].name, cases[i].before, cases[i].limit));
		assert_refused(set_many(cases[i].name, cases[i].before, cases[i].limit + 1),
			       message);
	}
}

static void texts_end_at_their_limits(UNUSED void **state)
{
	static const struct {
		const char *before;
		int zeros; /* the most that fit */
		const char *after;
		const char *message;
	} cases[] = {
		{"on=a:b if x == ", 1024 - 5, "", "limited to 1024 bytes"},
		{"on=a:b if x == '", 63, "'", "limited to 63 bytes"},
		{"name=", 64, "", "up to 64 letters"},
		{"bpffs=", 32768, "", "limited to 32768 bytes"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		auto_free char *longest =
			xasprintf("%s%0*d%s", cases[i].before, cases[i].zeros, 0, cases[i].after);
		auto_free char *longer = xasprintf("%s%0*d%s", cases[i].before, cases[i].zeros + 1,
						   0, cases[i].after);

		assert_done(make_rule(WORDS("on=a:c", "for=1s", longest)));
		assert_refused(make_rule(WORDS("on=a:c", "for=1s", longer)), cases[i].message);
	}
}

static void defaults_follow_the_other_options(UNUSED void **state)
{
	assert_done(make_rule(WORDS(SPAN, "slower-than=10ms")));
	assert_int_equal(last.rule->after_ns, 2 * NS_PER_MS);
	assert_int_equal(last.rule->timeout_ns, 10 * NS_PER_S);
	assert_string_equal(last.rule->events.items[0].name, "cpu-clock");
	assert_int_equal(last.rule->events.items[0].period, 200 * NS_PER_US);
	assert_int_equal(last.rule->stack_bytes, 16384);
	assert_string_equal(last.rule->bpffs, "/sys/fs/bpf");

	assert_done(make_rule(WORDS(SPAN, "slower-than=8s", "event=cpu-clock,faults")));
	assert_int_equal(last.rule->after_ns, 0);
	assert_int_equal(last.rule->timeout_ns, 16 * NS_PER_S);

	assert_done(make_rule(WORDS("on=a:b", "for=1min")));
	assert_int_equal(last.rule->timeout_ns, 0);

	assert_done(make_rule(WORDS("manual=yes", "name=a", "budget=2", "budget=0.5%", "nest=no")));
	assert_int_equal(last.rule->scope, PG_SCOPE_ALL);
	assert_int_equal(last.rule->timeout_ns, 0);
	assert_true(last.rule->budget_percent == 0.5);

	assert_done(make_rule(WORDS(SPAN, "limit=100/min", "pid=3, 4", "pid=4 5")));
	assert_int_equal(last.rule->limit_ns, 60 * NS_PER_S);
	assert_int_equal(last.rule->pids.count, 3);
}

static void pasted_values_mean_what_they_show(UNUSED void **state)
{
	static const char *const cgroups[][2] = {
		{"cgroup=“a.slice”", "a.slice"},    {"cgroup=‘a.slice’", "a.slice"},
		{"cgroup=„a.slice“", "a.slice"},    {"cgroup=\u00a0a.slice\u200b", "a.slice"},
		{"cgroup=0::/a.slice", "/a.slice"}, {"cgroup=bob's", "bob's"},
		{"cgroup=a,b c/", "a,b c/"},	    {"cgroup=a\\x2db.slice", "a\\x2db.slice"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cgroups); i++) {
		assert_done(make_rule(WORDS(SPAN, cgroups[i][0])));
		assert_string_equal(last.rule->cgroup, cgroups[i][1]);
	}
	assert_done(make_rule(WORDS("on=a:b if comm == “it's”", "for=5\u202fms")));
	assert_int_equal(last.rule->for_ns, 5 * NS_PER_MS);
	assert_string_equal(last.rule->triggers.items[0].probe->condition->predicates.items[0].text,
			    "it's");
}

static void an_events_own_rate_wins(UNUSED void **state)
{
	assert_done(make_rule(
		WORDS(SPAN, "event=r1a8,cs/period=7/", "event=task-clock", "frequency=100")));

	const struct event *events = last.rule->events.items;

	assert_int_equal(events[0].type, PERF_TYPE_RAW);
	assert_int_equal(events[0].config, 0x1a8);
	assert_int_equal(events[0].frequency, 100);
	assert_string_equal(events[1].name, "context-switches");
	assert_int_equal(events[1].period, 7);
	assert_int_equal(events[1].frequency, 0);
	assert_int_equal(events[2].period, 10 * NS_PER_MS);
}

static void probes_split_at_single_colons(UNUSED void **state)
{
	static const char *const cases[][4] = {
		{"on=sched:sched_switch", "", "sched", "sched_switch"},
		{"on=tracepoint:a:b if x", "", "a", "b"},
		{"on=usdt:/a:b/c:p:n", "/a:b/c", "p", "n"},
		{"on=uprobe:a::b::c", "", "", "a::b::c"},
		{"on=uprobe:lib:a::f[abi:cxx11](int, char) if(arg0)", "lib", "",
		 "a::f[abi:cxx11](int, char)"},
		{"on=“uprobe:lib:f”", "lib", "", "f"},
		{"on=uprobe:\"/my app\":‘f’", "/my app", "", "f"},
		{"on=uprobe:/a,b:T::operator,(int)", "/a,b", "", "T::operator,(int)"},
		{"on=uprobe:T<'a, U>::f", "", "", "T<'a, U>::f"},
		{"on=uprobe:/my kernel:f", "/my kernel", "", "f"},
		{"on=uprobe:lib:::f", "lib", "", "::f"},
		{"on=uprobe:/a if/b:notify", "/a if/b", "", "notify"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_done(make_rule(WORDS(cases[i][0], "for=1s")));

		const struct probe_spec *probe = last.rule->triggers.items[0].probe;

		assert_string_equal(probe->binary ?: "", cases[i][1]);
		assert_string_equal(probe->group ?: "", cases[i][2]);
		assert_string_equal(probe->name, cases[i][3]);
	}
}

static void a_presets_condition_applies_at_entry(UNUSED void **state)
{
	assert_done(make_rule(WORDS("during=reclaim if order > 0")));
	assert_true(last.rule->nest);
	assert_int_equal(last.rule->triggers.count, 4);
	vec_for_each(trigger, &last.rule->triggers)
		assert_int_equal(!!trigger->probe->condition, trigger->role == TRIGGER_OPEN);
}

static bool evaluate(const struct condition *condition, const long values[3])
{
	for (unsigned int at = 0;;) {
		const struct predicate *term = &condition->predicates.items[at];
		long x = values[term->value.name[0] - 'a'];
		long n = term->number;
		const bool results[] = {x == n, x != n, x<n, x <= n, x> n, x >= n, x & n};
		unsigned int next = results[term->compare] ? term->if_true : term->if_false;

		if (next == PG_ACCEPT || next == PG_REJECT)
			return next == PG_ACCEPT;
		assert_in_range(next, at + 1, condition->predicates.count - 1);
		at = next;
	}
}

/* The compiler is the judge of what a condition means. */
#define ASSERT_MEANS(text, expression)                                                             \
	do {                                                                                       \
		struct condition *condition = NULL;                                                \
		assert_done(condition_parse(text, &condition, &last.error));                       \
		for (long i = 0; i < 512; i++) {                                                   \
			UNUSED long a = i % 8 - 2, b = i / 8 % 8 - 2, c = i / 64;                  \
			assert_int_equal(evaluate(condition, (long[]){a, b, c}), !!(expression));  \
		}                                                                                  \
		condition_free(condition);                                                         \
	} while (0)
#define ASSERT_AS_IN_C(expression) ASSERT_MEANS(#expression, expression)

#pragma GCC diagnostic ignored "-Wparentheses"

static void conditions_mean_what_they_do_in_c(UNUSED void **state)
{
	ASSERT_AS_IN_C(a == -1);
	ASSERT_AS_IN_C(a < 1 || b >= 2 && c != 0x3);
	ASSERT_AS_IN_C((a <= 1 || b > 2) && !(c & 4));
	ASSERT_AS_IN_C(!(a && !(b || c == 2)) || !!a && 3 < c);
	ASSERT_AS_IN_C((c & 6) == 2 && (a & 1) != 0 || (b & 3) != 3);
	ASSERT_AS_IN_C((c & 5) == 0 || 010 <= a);
	ASSERT_MEANS("!c & 3 == 1", !((c & 3) == 1));
}

static void bad_conditions_are_underlined(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"fd = 3", "write == to compare\n    fd = 3\n       ^"},
		{"a == 12k && b", "\n    a == 12k && b\n         ^~~"},
		{"a == \"é\" and b", "\n             ^~~"},
		{"a == \"日本\" and b", "\n    a == \"日本\" and b\n                ^~~"},
		{"a < \"x\"", "text compares only"},
		{"(a == 1", "or ')'"},
		{"a == \"x", "no closing quote"},
		{"a == 18446744073709551616", "64 bits"},
		{"len(a) > 1", "only function is str"},
		{"", "expected a field"},
		{"(a & 0xffffffffff) == 0xffffffffff", "limited to 32 comparisons"},
		{"((((((((((((((((((((((((((((((((((a", "too deeply"},
	};
	struct condition *condition;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(condition_parse(cases[i][0], &condition, &last.error), cases[i][1]);
}

static void equal_rules_are_described_alike(UNUSED void **state)
{
	assert_done(make_rule(WORDS("all", "slower-than=5000us", "during=func:f if comm == 'a'")));

	auto_free char *text = rule_describe(last.rule);

	assert_string_equal(text,
			    "--during 'func:f if comm == '\\''a'\\''' --slower-than 5ms --all");
}

static int parse_words(const char *const *words, const char **output)
{
	const struct command_option own[] = {{"output", 'o', "FILE", "", output}, {}};
	int count = 0;

	while (words[count])
		count++;
	forget_last(NULL);
	last.rule = rule_new();
	return options_parse_rule(count, (char **)words, own, last.rule, &last.error);
}

static void the_command_line_stops_at_the_command(UNUSED void **state)
{
	const char *output = NULL;

	assert_int_equal(parse_words(WORDS("record", "-F99", "-o", "x", "ls", "-a"), &output), 4);
	assert_string_equal(output, "x");
	assert_int_equal(last.rule->frequency, 99);
	assert_null(rule_get(last.rule, "all"));
	assert_int_equal(parse_words(WORDS("record", "-a", "--", "-p"), &output), 3);
	assert_refused(parse_words(WORDS("record", "--slowerthan=1s"), &output),
		       "'--slower-than'?");
	assert_refused(parse_words(WORDS("record", "--during"), &output), "--during needs a value");
	assert_refused(parse_words(WORDS("record", "--nest=1"), &output), "--nest takes no value");
	assert_refused(parse_words(WORDS("record", "-Z"), &output), "'-Z'");
}

static void help_fits_80_columns(UNUSED void **state)
{
	auto_free char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	const struct rule_option *option;

	options_print_rule(out);
	fclose(out);
	for (size_t i = 0; (option = rule_option_at(i)); i++)
		assert_holds(text, option->name);
	for (const char *line = text; *line; line = strchr(line, '\n') + 1)
		assert_in_range(strcspn(line, "\n"), 0, 80);
}

static void only_near_names_are_suggested(UNUSED void **state)
{
	struct nearest nearest = {.wanted = "hadnle"};

	nearest_offer(&nearest, "main");
	nearest_offer(&nearest, "hadnl\033");
	assert_string_equal(nearest_hint(&nearest), "");
	nearest_offer(&nearest, "hadnle_request");
	nearest_offer(&nearest, "handle");
	nearest_offer(&nearest, "handle");
	assert_string_equal(nearest_hint(&nearest), "; did you mean 'handle' or 'hadnle_request'?");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(durations_are_exact),
		TEST(mistyped_values_name_the_cause),
		TEST(bad_options_name_the_cause),
		TEST(lists_end_at_their_limits),
		TEST(texts_end_at_their_limits),
		TEST(defaults_follow_the_other_options),
		TEST(pasted_values_mean_what_they_show),
		TEST(an_events_own_rate_wins),
		TEST(probes_split_at_single_colons),
		TEST(a_presets_condition_applies_at_entry),
		TEST(conditions_mean_what_they_do_in_c),
		TEST(bad_conditions_are_underlined),
		TEST(equal_rules_are_described_alike),
		TEST(the_command_line_stops_at_the_command),
		TEST(help_fits_80_columns),
		TEST(only_near_names_are_suggested),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
