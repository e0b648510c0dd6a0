/* Patterns, pointers and variables in rules, without a kernel. */
#include "probe_support.h"

#include <fnmatch.h>

#include "rule/cgroup_name.h"
#include "seeded.h"

#define CASES 20000
#define TEXTS_PER_CASE 30

static bool automaton_matches(const struct automaton *automaton, const char *text, bool is_path)
{
	const struct pg_pattern *blocks = automaton->blocks.items;
	__u64 states[PG_MAX_PATTERN_BLOCKS] = {0};
	__u64 ended = 0;

	for (size_t i = 0; i < automaton->blocks.count; i++)
		states[i] = blocks[i].starts;
	for (; *text; text++) {
		__u64 carry = 0;

		for (size_t i = 0; i < automaton->blocks.count; i++)
			states[i] = is_path ? pg_path_step(&blocks[i], states[i], *text, &carry)
					    : pg_pattern_step(&blocks[i], states[i], *text);
	}
	for (size_t i = 0; i < automaton->blocks.count; i++)
		ended |= states[i] & blocks[i].ends;
	return ended;
}

static void append_random(char *text, const char *const *pieces, size_t count, unsigned int most)
{
	for (unsigned long left = random_below(most + 1); left; left--)
		text = stpcpy(text, pieces[random_below(count)]);
	*text = '\0';
}

static void patterns_match_as_fnmatch_does(UNUSED void **state)
{
	static const char *const pieces[] = {"*",     "*",  "?",  "a",	  "b",	       "1",
					     "/",     "[",  "[",  "]",	  "]",	       "!",
					     "^",     "-",  "\\", "\xe9", "[:digit:]", "[.a.]",
					     "[=b=]", "[:", ":",  ".",	  "a-c",       "[ab]"};
	static const char *const letters[] = {"a", "a", "b", "c",  "1", "/", "[",   "]",
					      "!", "^", "-", "\\", "*", ":", "\xe9"};
	size_t matched = 0;
	size_t refused = 0;

	random_seed(1);

	for (int i = 0; i < CASES; i++) {
		auto_with(automaton_free) struct automaton automaton = {0};
		char pattern[128];

		append_random(pattern, pieces, ARRAY_SIZE(pieces), 7);
		if (automaton_add(&automaton, pattern, false)) {
			refused++;
			continue;
		}
		for (int n = 0; n < TEXTS_PER_CASE; n++) {
			char text[8];

			append_random(text, letters, ARRAY_SIZE(letters), 4);

			const bool expected = !fnmatch(pattern, text, 0);

			if (automaton_matches(&automaton, text, false) != expected)
				fail_msg("'%s' on '%s' should give %d", pattern, text, expected);
			matched += expected;
		}
	}
	assert_in_range(refused, 1, CASES / 4);
	assert_true(matched > CASES / 2);
}

static bool cgroup_matches(const char *pattern, const char *path)
{
	auto_with(automaton_free) struct automaton automaton = {0};

	assert_done(cgroup_pattern_compile(pattern, &automaton, &last.error));
	return automaton_matches(&automaton, path, true);
}

static void a_cgroups_pattern_also_matches_its_own_spelling(UNUSED void **state)
{
	auto_free char *long_pattern = xasprintf("%0150d*/%0150d?", 0, 0);
	auto_free char *long_path = xasprintf("/%0170d/%0151d", 0, 0);

	assert_true(cgroup_matches("a//./b-*/", "/a/b-1"));
	assert_false(cgroup_matches("a/*", "/a/b/c"));
	assert_false(cgroup_matches("a?b", "/a/b"));
	assert_false(cgroup_matches("a[!x]b", "/a/b"));
	assert_true(cgroup_matches("a\\x2db@*", "/a\\x2db@1"));
	assert_true(cgroup_matches("a\\\\x2db@*", "/a\\x2db@1"));
	assert_false(cgroup_matches("a\\x2db@*", "/ax2db@1"));
	assert_true(cgroup_matches("a[1]", "/a1"));
	assert_true(cgroup_matches("a[1]", "/a[1]"));
	assert_true(cgroup_matches("a\\[1]", "/a[1]"));
	assert_false(cgroup_matches("a\\[1]", "/a1"));
	assert_true(cgroup_matches(long_pattern, long_path));
	long_path[200] = '1';
	assert_false(cgroup_matches(long_pattern, long_path));
}

static int plan_condition(const char *program, const char *condition)
{
	auto_free char *option = xasprintf("during=func:visit if %s", condition);
	const int err = make_rule(WORDS(option));

	return err
		       ?: plan_resolve(last.rule,
				       &(struct probe_target){.command = workload(program)},
				       &last.plan, &last.error);
}

static void mistakes_name_the_cause_and_the_remedy(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"*(u24 *)arg0", "the types are u8"},
		{"*(struct order *)arg0", "by its offset"},
		{"*(u32)arg0", "as in *(u32 *)arg0"},
		{"(u32 *)arg0", "put a * before it"},
		{"*((u32 *)arg0 + 4)", "offsets count bytes"},
		{"**(u32 *)arg0", "too narrow for an address"},
		{"str(*(u8 *)arg0) == 'a'", "too narrow for an address"},
		{"*arg0 + 16 == 1", "only an address takes an offset"},
		{"&depth == 1", "read it with * or str()"},
		{"*(arg0 + arg1)", "a number of bytes"},
		{"*(arg0 + 8 == 1", "expected ')'"},
		{"arg0->total", "by its offset in bytes"},
		{"arg0[2]", "by its offset in bytes"},
		{"*****arg0", "limited to 4 pointers"},
		{"*str(arg0)", "must be the outermost"},
		{"*comm", "is text, not a number"},
		{"*&arg0", "drop the &"},
		{"*arg0 == 'a'", "write str(*arg0)"},
		{"comm ~ worker", "put the pattern in quotes"},
		{"comm =~ 'a'", "no regular expressions"},
		{"'a*' ~ comm", "the pattern comes last"},
		{"comm ~ '[[:digt:]]'", "as in [[:digit:]]"},
		{"comm ~ '[a-'", "must end in a character"},
		{"comm ~ '0123456789abcdef*'", "cuts comm to 15 bytes"},
		{"arg0 ~ 'a'", "write str(arg0)"},
		{"own_round", "is thread-local in"},
		{"errno", "is thread-local in"},
		{"ratio > 1", "floating-point"},
		{"last_order > 1", "32 bytes, not a number"},
		{"*depth", "4 bytes, not an address"},
		{"mask < -1", "never negative"},
		{"dept", "no variable 'dept' in the target's files"},
		{"@comm", "no variable 'comm'"},
		{"@\"third.c:twin\"", "no variable 'third.c:twin'"},
		{"arg12", "no 'arg12' here"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(plan_condition("variables", cases[i][0]), cases[i][1]);
	assert_refused(make_plan(workload("variables"), WORDS("during=request if twin")),
		       "write @\"main.c:twin\" or @\"other.c:twin\"");
	assert_refused(make_rule(WORDS("during=loop", "cgroup=a-{1,2}")), "braces");
	assert_refused(make_rule(WORDS("during=loop", "cgroup=a-*[[:x:]]")), "no class");
}

static const struct pg_operand *operand_of(const char *program, const char *condition)
{
	assert_done(plan_condition(program, condition));
	return &place_at(0)->terms.items[0].operand;
}

static void debug_data_gives_a_variable_its_type(UNUSED void **state)
{
	assert_true(operand_of("variables", "depth")->is_signed);
	assert_false(operand_of("variables", "mask")->is_signed);
	assert_int_equal(operand_of("variables", "mode == 'm1'")->load_count, 0);
	assert_int_equal(operand_of("variables", "tenant == 'a'")->load_count, 1);
	assert_int_equal(operand_of("variables-shifted", "mask")->size, 4);
	assert_true(operand_of("variables-shifted", "mask")->is_signed);
	assert_refused(plan_condition("variables-shifted", "tenant == 'a'"), "write str(tenant)");
}

static void parentheses_may_hold_a_value_or_a_condition(UNUSED void **state)
{
	assert_int_equal(operand_of("variables", "(*arg0) > 1")->load_count, 1);
	assert_int_equal(operand_of("variables", "((s16)arg0 > 1) && (arg1)")->size, 2);
	assert_int_equal(operand_of("variables", "str(*(char **)(arg0 + 8)) == 'a'")->offsets[0],
			 8);
	assert_int_equal(operand_of("variables", "*(unsigned short *)(arg0 - 0x10)")->offsets[0],
			 -16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(patterns_match_as_fnmatch_does),
		TEST(a_cgroups_pattern_also_matches_its_own_spelling),
		TEST(mistakes_name_the_cause_and_the_remedy),
		TEST(debug_data_gives_a_variable_its_type),
		TEST(parentheses_may_hold_a_value_or_a_condition),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
