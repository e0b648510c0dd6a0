#include "gate/budget.h"

#include <math.h>

#include "base/clock.h"

#define BURST_NS (1.0 * NS_PER_S)
/* So deep in debt, open windows stop being sampled too. */
#define DEEPEST_DEBT_NS (10.0 * NS_PER_S)

struct spending spending_of(const struct pg_counts *counts, struct costs costs, bool user_probes)
{
	/* Our program takes up to half as long as a uprobe's trap; a kernel probe has none. */
	const uint64_t hit_ns = costs.trap_ns / 2 + (user_probes ? costs.trap_ns : 0);

	return (struct spending){
		.probes_ns = counts->probe_hits * hit_ns + counts->stepped_hits * costs.step_ns +
			     counts->requests * costs.tick_ns / 2,
		/* Walking and copying the stacks costs a few traps more. */
		.sampling_ns = counts->ticks * costs.tick_ns + counts->samples * 4 * costs.trap_ns,
	};
}

struct budget budget_new(double percent, uint64_t now)
{
	const double share = percent / 100;

	return (struct budget){.share = share,
			       .time = now,
			       .credit_ns = share * BURST_NS,
			       .probe_credit_ns = share * BURST_NS};
}

void budget_update(struct budget *budget, struct spending spent, uint64_t now)
{
	const double earned = budget->share * (double)(now - budget->time);
	const double probes = (double)(spent.probes_ns - budget->spent.probes_ns);
	const double sampling = (double)(spent.sampling_ns - budget->spent.sampling_ns);
	const double most = budget->share * BURST_NS;

	budget->time = now;
	budget->spent = spent;
	if (budget->share <= 0)
		return;
	budget->credit_ns = fmin(most, budget->credit_ns + earned - probes - sampling);
	/* A manual window is never shed, and must not leave a debt that lasts for hours. */
	budget->credit_ns = fmax(budget->credit_ns, -2 * budget->share * DEEPEST_DEBT_NS);
	budget->probe_credit_ns = fmin(most, budget->probe_credit_ns + earned - probes);
	/* Come back with some credit, or the first hits would detach the probes again. */
	budget->detach = budget->probe_credit_ns < (budget->detach ? most / 2 : 0);
	if (budget->credit_ns >= 0)
		budget->level = PG_BUDGET_OK;
	else if (budget->credit_ns > -budget->share * DEEPEST_DEBT_NS)
		budget->level = PG_BUDGET_SHED;
	else
		budget->level = PG_BUDGET_EXHAUSTED;
}
