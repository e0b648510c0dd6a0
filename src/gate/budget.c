#include "gate/budget.h"

#include <math.h>

#include "os/clock.h"
#include "base/memory.h"

#define BURST_NS (1.0 * NS_PER_S)
/* A whole second of a large default would hide a hot function for too long. */
#define LARGE_SHARE 0.1
#define SHORT_BURST_NS (0.5 * NS_PER_S)
/* An incident's first moments are sampled in full, and thinning needs the time to repay that. */
#define THINNED_DEBT_NS (5.0 * NS_PER_S)
/* So deep in debt, open windows stop being sampled too. */
#define DEEPEST_DEBT_NS (10.0 * NS_PER_S)
/* Readings add about 2% to a rule's cost, and never take over a tenth of a CPU. */
#define SPENDING_PER_READING 50
#define TIME_PER_READING 10
/* A reading that takes longer is not waited for. */
#define READING_PATIENCE_NS (400 * NS_PER_MS)

struct spending spending_of(const struct pg_counts *counts, struct costs costs, enum hit_kind hit)
{
	/*
	 * Our program takes up to half as long as a uprobe's trap; a kernel probe has none. A
	 * request's read or send also stands for its parsing, its arrival and its thread's
	 * switches.
	 */
	static const uint64_t half_traps[] = {
		[HIT_IN_KERNEL] = 1, [HIT_IN_USER_CODE] = 3, [HIT_OF_REQUEST] = 6};
	const uint64_t hit_ns = half_traps[hit] * costs.trap_ns / 2;

	return (struct spending){
		.probes_ns = counts->probe_hits * hit_ns + counts->stepped_hits * costs.step_ns +
			     counts->commands * costs.tick_ns / 2,
		/* Walking and copying the stacks costs a few traps more. */
		.sampling_ns = counts->ticks * costs.tick_ns +
			       (counts->samples + counts->followed_stacks) * 4 * costs.trap_ns +
			       counts->followed_records * costs.trap_ns +
			       counts->followed_switches * costs.trap_ns / 4,
	};
}

struct budget budget_new(double percent, uint64_t now)
{
	struct budget budget = {
		.share = percent / 100,
		.cpus = 1,
		.stride = 1,
		.burst_ns = BURST_NS,
		.time = now,
		.credit_ns = BURST_NS,
		.probe_credit_ns = BURST_NS,
	};

	snprintf(budget.description, sizeof(budget.description), "the budget of %g%% of a CPU",
		 percent);
	return budget;
}

/* The rate halves with each quarter of the burst that is spent beyond its first half. */
static uint32_t stride_for(const struct budget *budget)
{
	const double halvings = ceil(2 - 4 * budget->credit_ns / budget->burst_ns);

	return (uint32_t)fmin(exp2(fmax(halvings, 0)), PG_MAX_STRIDE);
}

/*
 * The credit that COST_NS takes. The target's CPUs bear it, but for its part SPREAD_NS, of which
 * each of ONLINE_CPUS bears as much as any other.
 */
static double credit_for(const struct budget *budget, uint64_t cost_ns, uint64_t spread_ns,
			 size_t online_cpus)
{
	const double bearers = budget->is_per_cpu ? fmax(budget->cpus, (double)online_cpus) : 1;

	return (((double)cost_ns - (double)spread_ns) / budget->cpus +
		(double)spread_ns / bearers) /
	       budget->share;
}

static double credit_for_probes(const struct budget *budget, struct spending spent)
{
	return credit_for(budget, spent.probes_ns - budget->spent.probes_ns,
			  spent.spread_probes_ns - budget->spent.spread_probes_ns,
			  spent.online_cpus);
}

static double credit_for_sampling(const struct budget *budget, struct spending spent)
{
	return credit_for(budget, spent.sampling_ns - budget->spent.sampling_ns,
			  spent.spread_sampling_ns - budget->spent.spread_sampling_ns,
			  spent.online_cpus);
}

void budget_update(struct budget *budget, struct spending spent, uint64_t now)
{
	if (budget->share <= 0)
		return;

	const double earned = (double)(now - budget->time);
	/* Probes that stay whatever they cost must not leave every window unsampled. */
	const double probes = fmin(credit_for_probes(budget, spent),
				   budget->keeps_probes ? earned / 2 : INFINITY);
	const double sampling = credit_for_sampling(budget, spent);
	const double most = budget->burst_ns;

	budget->time = now;
	budget->spent = spent;
	budget->credit_ns = fmin(most, budget->credit_ns + earned - probes - sampling);
	/* A manual window is never shed, and must not leave a debt that lasts for hours. */
	budget->credit_ns = fmax(budget->credit_ns, -2 * DEEPEST_DEBT_NS);
	budget->probe_credit_ns = fmin(most, budget->probe_credit_ns + earned - probes);
	/* Come back with some credit, or the first hits would detach the probes again. */
	budget->detach =
		!budget->keeps_probes && budget->probe_credit_ns < (budget->detach ? most / 2 : 0);
	budget->stride = budget->thins ? stride_for(budget) : 1;
	if (budget->credit_ns >= (budget->thins ? -THINNED_DEBT_NS : 0))
		budget->level = PG_BUDGET_OK;
	else if (budget->credit_ns > -DEEPEST_DEBT_NS)
		budget->level = PG_BUDGET_SHED;
	else
		budget->level = PG_BUDGET_EXHAUSTED;
}

struct budget budget_start(const struct rule *rule, const struct target *target, uint64_t now)
{
	struct budget budget = budget_new(rule->budget_percent, now);

	budget.keeps_probes = rule->shape == SHAPE_REQUEST;
	/* Without a meter it stays a share of one CPU, and says so. */
	budget.meter = rule->budget_per_busy_cpu ? cpu_meter_start(target) : NULL;
	if (!budget.meter)
		return budget;
	budget.is_per_cpu = true;
	if (budget.share >= LARGE_SHARE)
		budget.credit_ns = budget.probe_credit_ns = budget.burst_ns = SHORT_BURST_NS;
	snprintf(budget.description, sizeof(budget.description),
		 "the default budget of %g%% of each CPU that the target keeps busy",
		 rule->budget_percent);
	return budget;
}

static uint64_t spent_since(struct spending before, struct spending spent)
{
	return spent.probes_ns - before.probes_ns + spent.sampling_ns - before.sampling_ns;
}

/* Shedding never starts on an old reading: the target may have become far busier since. */
static bool needs_reading(const struct budget *budget, struct cpu_reading last,
			  struct spending spent, uint64_t now)
{
	const double spare_ns = budget->credit_ns - (budget->thins ? budget->burst_ns / 2 : 0);

	if (now < last.time + TIME_PER_READING * last.cost_ns)
		return false;
	return spent_since(budget->spent_when_asked, spent) > SPENDING_PER_READING * last.cost_ns ||
	       (budget->level == PG_BUDGET_OK &&
		credit_for_probes(budget, spent) + credit_for_sampling(budget, spent) > spare_ns);
}

void budget_review(struct budget *budget, struct spending spent, uint64_t now)
{
	if (!budget->meter) {
		budget_update(budget, spent, now);
		return;
	}

	const struct cpu_reading reading = cpu_meter_latest(budget->meter);

	if (budget->asked_at) {
		const bool answered = reading.time >= budget->asked_at;

		if (!answered && now - budget->asked_at < READING_PATIENCE_NS)
			return;
		budget->cpus = fmax(1, reading.cpus);
		budget_update(budget, answered ? budget->spent_when_asked : spent,
			      answered ? budget->asked_at : now);
		budget->asked_at = 0;
	}
	if (needs_reading(budget, reading, spent, now)) {
		budget->asked_at = now;
		budget->spent_when_asked = spent;
		cpu_meter_ask(budget->meter);
	} else if (budget->stride > 1 || budget->level != PG_BUDGET_OK || budget->detach) {
		budget_update(budget, spent, now);
	}
}

void budget_stop(struct budget *budget)
{
	cpu_meter_stop(take(budget->meter));
}
