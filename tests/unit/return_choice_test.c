/* When returns are probed at a function's exits, and when in its callers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "os/clock.h"
#include "attach/return_choice.h"

#define UNUSED __attribute__((unused))

/* A review after SECONDS, in which each of 1,000 calls had so many hits, and so many stepped. */
static void review(struct return_choice *choice, uint64_t seconds, uint64_t hits, uint64_t stepped)
{
	struct pg_call_counts counts = choice->reviewed;

	counts.calls += 1000;
	counts.return_hits += 1000 * hits;
	counts.stepped_return_hits += 1000 * stepped;
	return_choice_review(choice, counts, choice->reviewed_at + seconds * NS_PER_S);
}

static struct return_choice planned(bool needs_exits, bool needs_return_sites)
{
	struct return_choice choice = {};

	return_choice_plan(&choice, needs_exits, needs_return_sites);
	return choice;
}

static struct return_choice moved_to_callers(void)
{
	struct return_choice choice = planned(true, false);

	review(&choice, 1, 1, 1);
	assert_true(!choice.exits && choice.return_sites);
	return choice;
}

static void exits_stay_while_they_are_cheap_or_rare(UNUSED void **state)
{
	struct return_choice choice = planned(true, false);

	review(&choice, 1, 1, 0);
	review(&choice, 60, 1, 1);
	assert_true(choice.exits && !choice.return_sites);
}

static void exits_stay_while_new_callers_appear(UNUSED void **state)
{
	struct return_choice choice = planned(true, false);

	return_choice_note_caller(&choice, true);
	review(&choice, 1, 1, 1);
	assert_true(choice.exits);
	review(&choice, 1, 1, 1);
	assert_false(choice.exits);
}

static void return_sites_that_cost_as_much_are_given_up_for_good(UNUSED void **state)
{
	struct return_choice choice = moved_to_callers();

	review(&choice, 1, 1, 0);
	assert_false(choice.exits);
	review(&choice, 1, 6, 0);
	assert_true(choice.exits && !choice.return_sites);
	review(&choice, 1, 1, 1);
	assert_true(choice.exits);
	assert_int_equal(return_choice_review_mask(&choice), 0);
}

static void exits_come_back_for_callers_that_would_be_missed(UNUSED void **state)
{
	struct return_choice choice = moved_to_callers();

	return_choice_note_caller(&choice, false);
	assert_true(choice.exits);

	choice = moved_to_callers();
	for (int i = 0; i < 8; i++)
		return_choice_note_caller(&choice, true);
	assert_false(choice.exits);
	return_choice_note_caller(&choice, true);
	assert_true(choice.exits);
}

static void a_function_that_leaves_keeps_its_return_sites_but_not_busy_joins(UNUSED void **state)
{
	struct return_choice choice = planned(true, true);

	review(&choice, 1, 100, 0);
	assert_true(choice.return_sites && !choice.joins);
	return_choice_note_caller(&choice, false);
	assert_true(choice.exits && choice.return_sites);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(exits_stay_while_they_are_cheap_or_rare),
		cmocka_unit_test(exits_stay_while_new_callers_appear),
		cmocka_unit_test(return_sites_that_cost_as_much_are_given_up_for_good),
		cmocka_unit_test(exits_come_back_for_callers_that_would_be_missed),
		cmocka_unit_test(a_function_that_leaves_keeps_its_return_sites_but_not_busy_joins),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
