#include "attach/return_choice.h"

#include "os/clock.h"

/* Costs are in traps. A single-step adds this many or more. */
#define STEP_COST 4
/* Less than this each second is not worth the chance of a missed return. */
#define COST_WORTH_SAVING 1000
/* A return site costs one trap, and an exit beside it another. */
#define CHEAP_CALL_COST 2.5
#define WASTEFUL_HITS_PER_CALL 16
#define MAX_LATE_CALLERS 8
#define QUICK_REVIEW_HITS 256
#define SLOW_REVIEW_HITS 8192

static void go_back_to_exits(struct return_choice *choice)
{
	choice->exits = choice->keeps_exits = true;
	choice->return_sites = choice->needs_return_sites;
	choice->joins &= choice->needs_return_sites;
}

void return_choice_plan(struct return_choice *choice, bool needs_exits, bool needs_return_sites)
{
	*choice = (struct return_choice){
		.exits = needs_exits,
		.return_sites = needs_return_sites || !needs_exits,
		.joins = needs_return_sites || !needs_exits,
		.needs_return_sites = needs_return_sites,
		.exit_cost = 1 + STEP_COST,
		.reviewed = choice->reviewed,
		.reviewed_at = choice->reviewed_at,
	};
}

void return_choice_note_caller(struct return_choice *choice, bool can_be_probed)
{
	choice->new_callers++;
	if (!can_be_probed || (!choice->exits && choice->new_callers > MAX_LATE_CALLERS))
		go_back_to_exits(choice);
}

void return_choice_review(struct return_choice *choice, struct pg_call_counts counts, uint64_t now)
{
	const uint64_t hits = counts.return_hits - choice->reviewed.return_hits;
	const uint64_t steps = counts.stepped_return_hits - choice->reviewed.stepped_return_hits;
	const double calls = (double)(counts.calls - choice->reviewed.calls ?: 1);
	const double cost = (double)(hits + STEP_COST * steps);
	const double seconds = (double)(now - choice->reviewed_at) / NS_PER_S;

	if (hits < QUICK_REVIEW_HITS / 2)
		return;
	choice->reviewed = counts;
	choice->reviewed_at = now;
	if (choice->joins && (double)hits > WASTEFUL_HITS_PER_CALL * calls) {
		choice->joins = false;
	} else if (!choice->exits) {
		if (!choice->needs_return_sites && cost / calls > choice->exit_cost * 0.9)
			go_back_to_exits(choice);
	} else if (choice->new_callers) {
		choice->new_callers = 0;
	} else if (!choice->keeps_exits && cost / calls > CHEAP_CALL_COST &&
		   cost > COST_WORTH_SAVING * seconds) {
		choice->exit_cost = cost / calls;
		choice->exits = false;
		choice->joins |= !choice->return_sites;
		choice->return_sites = true;
	}
}

uint32_t return_choice_review_mask(const struct return_choice *choice)
{
	if (choice->keeps_exits && !choice->joins)
		return 0;
	return (choice->exits && !choice->needs_return_sites ? QUICK_REVIEW_HITS
							     : SLOW_REVIEW_HITS) -
	       1;
}
