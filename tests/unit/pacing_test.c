/* The choice of a pacer, when its clocks run, and what a budget sheds. */
#include <errno.h>
#include <string.h>

#include "os/clock.h"
#include "gate/budget.h"
#include "gate/pacing.h"
#include "gate/settings.h"
#include "seeded.h"

#define START (1000 * NS_PER_S)
#define TICK (50 * NS_PER_MS)

static void ignore_notice(struct notifier *notifier, const char *text)
{
	(void)notifier, (void)text;
}

/* The pacer for a rule with one more option, or a negative errno. */
static int pacer_for(const char *option, const char *value, struct surroundings machine,
		     bool hazard, bool *ticks_everywhere)
{
	struct place place = {
		.kind = PLACE_TRACEPOINT, .tracepoint_id = 1, .on_pacer_path = hazard};
	const struct plan plan = {.places = {&place, 1, 1}};
	struct notifier notifier = {ignore_notice};
	struct rule *rule = rule_new();
	struct gate_settings settings;
	struct error error;

	assert_int_equal(rule_set(rule, "all", NULL, &error), 0);
	assert_int_equal(rule_set(rule, "during", "reclaim", &error), 0);
	assert_int_equal(rule_set(rule, option, value, &error), 0);
	assert_int_equal(rule_finish(rule, &error), 0);

	const int status = settings_derive(rule, &plan, &machine, &notifier, &settings, &error);

	rule_free(rule);
	*ticks_everywhere = settings.ticks_everywhere;
	if (status)
		assert_non_null(strstr(error.text, "--pacer always"));
	else
		assert_int_equal(settings.config.may_wake, !hazard);
	return status ?: (int)settings.pacer;
}

static void the_pacer_is_the_cheapest_that_is_right(void **state)
{
	static const struct {
		const char *option, *value;
		struct surroundings machine;
		bool hazard;
		int expected;
		bool ticks_everywhere;
	} cases[] = {
		{"scope", "thread", .expected = PACER_TIMER},
		{"scope", "cpu", .expected = PACER_TIMER},
		{"scope", "process", .expected = PACER_IOCTL, true},
		{"scope", "all", .expected = PACER_IOCTL, true},
		{"event", "cycles", .expected = PACER_IOCTL},
		{"event", "cpu-clock,page-faults", .expected = PACER_IOCTL},
		{"event", "page-faults", .expected = PACER_ALWAYS, true},
		{"event", "cycles", .hazard = true, .expected = PACER_ALWAYS},
		{"pacer", "auto", {.has_tickless_cpus = true}, .expected = PACER_IOCTL},
		{"pacer", "auto", {.hides_kernel_symbols = true}, .expected = PACER_IOCTL},
		{"pacer", "ioctl", .expected = PACER_IOCTL},
		{"pacer", "auto", .hazard = true, .expected = PACER_ALWAYS, true},
		{"pacer", "always", .hazard = true, .expected = PACER_ALWAYS, true},
		{"pacer", "timer", .hazard = true, .expected = -EINVAL},
		{"pacer", "ioctl", .hazard = true, .expected = -EINVAL},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bool everywhere;
		const int pacer = pacer_for(cases[i].option, cases[i].value, cases[i].machine,
					    cases[i].hazard, &everywhere);

		if (pacer != cases[i].expected || everywhere != cases[i].ticks_everywhere)
			fail_msg("case %zu: --%s %s", i, cases[i].option, cases[i].value);
	}
}

/* Decides, when told to, from the end of a window at *NOW until the clock is off. */
static uint64_t linger(struct pacing *pacing, uint64_t *now)
{
	const struct demand over = {PG_NEVER, *now};

	for (uint64_t next; (next = pacing_decide(pacing, over, *now)) != PG_NEVER; *now = next)
		assert_true(pacing->on && next > *now);
	assert_false(pacing->on);
	return *now - over.wanted_until;
}

static void a_clock_runs_when_wanted_and_stops_soon_after(void **state)
{
	struct pacing pacing = {0};
	uint64_t now = START;

	(void)state;
	random_seed(1);
	for (int window = 0; window < 5000; window++) {
		const struct demand demand = {now + 10 * NS_PER_MS + random_below(NS_PER_S), 0};

		assert_int_equal(pacing_decide(&pacing, demand, now), demand.from);
		assert_false(pacing.on);
		pacing_decide(&pacing, demand, demand.from);
		assert_true(pacing.on);
		now = demand.from + random_below(1ULL << random_below(32));
		assert_in_range(linger(&pacing, &now), 1, 10 * NS_PER_MS);
	}
}

static void a_clock_that_stopped_too_soon_lingers_longer(void **state)
{
	struct pacing pacing = {0};
	uint64_t now = START;

	(void)state;
	pacing_decide(&pacing, (struct demand){now, 0}, now);
	assert_in_range(linger(&pacing, &now), 1, NS_PER_MS);
	now += NS_PER_MS;
	pacing_decide(&pacing, (struct demand){now, 0}, now);
	assert_in_range(linger(&pacing, &now), 2 * NS_PER_MS, 10 * NS_PER_MS);
}

static void a_starved_pacer_holds_the_clocks_on_for_a_while(void **state)
{
	(void)state;
	assert_int_equal(pacing_hold(0, PG_NEVER, START), 0);
	assert_int_equal(pacing_hold(0, START - 200 * NS_PER_US, START), 0);
	assert_in_range(pacing_hold(0, START - 20 * NS_PER_MS, START) - START, NS_PER_S,
			3 * NS_PER_S);
	assert_in_range(pacing_hold(0, 1, START) - START, NS_PER_S, 10 * NS_PER_S);
	assert_int_equal(pacing_hold(2 * START, 1, START), 2 * START);
}

struct outcome {
	double percent; /* of a CPU */
	bool shed;
	bool detached;
};

/* Five minutes of a load that would cost these percentages of a CPU, and obeys the budget. */
static struct outcome live_on(double allowed, uint64_t probes, uint64_t sampling)
{
	struct budget budget = budget_new(allowed, START);
	struct spending spent = {0};
	struct outcome outcome = {0};
	const uint64_t length = 300 * NS_PER_S;

	for (uint64_t now = START + TICK; now <= START + length; now += TICK) {
		if (!budget.detach)
			spent.probes_ns += probes * TICK / 100;
		if (!budget.detach && budget.level == PG_BUDGET_OK)
			spent.sampling_ns += sampling * TICK / 100;
		budget_update(&budget, spent, now);
		outcome.shed |= budget.level != PG_BUDGET_OK;
		outcome.detached |= budget.detach;
	}
	outcome.percent = 100 * (double)(spent.probes_ns + spent.sampling_ns) / (double)length;
	return outcome;
}

static void any_load_costs_its_budget_and_probes_go_last(void **state)
{
	(void)state;
	random_seed(1);
	for (int load = 0; load < 300; load++) {
		const uint64_t probes = random_below(1 << random_below(8));
		const uint64_t sampling = random_below(1 << random_below(8));
		const double allowed = 2.5 + (double)random_below(10);
		const bool too_dear = (double)(probes + sampling) > allowed;
		const struct outcome outcome = live_on(allowed, probes, sampling);

		assert_int_equal(outcome.shed, too_dear);
		assert_int_equal(outcome.detached, (double)probes > allowed);
		assert_float_equal(outcome.percent, too_dear ? allowed : probes + sampling, 0.1);
	}
	assert_false(live_on(0, 100, 100).shed);
}

static void credit_is_not_hoarded_and_deep_debt_stops_open_windows(void **state)
{
	struct budget budget = budget_new(2, START);
	const uint64_t later = START + 3600 * NS_PER_S;

	(void)state;
	budget_update(&budget, (struct spending){0}, later);
	budget_update(&budget, (struct spending){.sampling_ns = 50 * NS_PER_MS}, later + TICK);
	assert_int_equal(budget.level, PG_BUDGET_SHED);
	budget_update(&budget, (struct spending){.sampling_ns = NS_PER_S}, later + 2 * TICK);
	assert_int_equal(budget.level, PG_BUDGET_EXHAUSTED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_pacer_is_the_cheapest_that_is_right),
		cmocka_unit_test(a_clock_runs_when_wanted_and_stops_soon_after),
		cmocka_unit_test(a_clock_that_stopped_too_soon_lingers_longer),
		cmocka_unit_test(a_starved_pacer_holds_the_clocks_on_for_a_while),
		cmocka_unit_test(any_load_costs_its_budget_and_probes_go_last),
		cmocka_unit_test(credit_is_not_hoarded_and_deep_debt_stops_open_windows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
