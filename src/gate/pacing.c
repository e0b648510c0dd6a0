#include "gate/pacing.h"

#include <sys/param.h>

#include "abi.h"
#include "os/clock.h"

/* Longer than a wake-up takes, so that a burst of short windows is caught from its second one. */
#define SHORT_LINGER_NS (300 * NS_PER_US)
#define LONG_LINGER_NS (5 * NS_PER_MS)
/* No wake-up of a real-time thread takes so long. */
#define STARVED_NS (5 * NS_PER_MS)
/* So that about one part in this many is missed, should it happen again each time. */
#define HOLD_FACTOR 100
#define LONGEST_HOLD_NS (10 * NS_PER_S)

uint64_t pacing_decide(struct pacing *pacing, struct demand demand, uint64_t now)
{
	const uint64_t steady_for = now - pacing->switched_at;

	/* Linger longer after switching off too soon, and after running for long. */
	if (!pacing->on)
		pacing->linger_ns = SHORT_LINGER_NS;
	else if (steady_for / 4 > pacing->linger_ns)
		pacing->linger_ns = MIN(steady_for / 4, LONG_LINGER_NS);

	const bool on = demand.from <= now || demand.wanted_until + pacing->linger_ns > now;

	if (on && !pacing->on && steady_for < LONG_LINGER_NS)
		pacing->linger_ns = LONG_LINGER_NS;
	if (on != pacing->on)
		pacing->switched_at = now;
	pacing->on = on;
	return on ? now + pacing->linger_ns : demand.from;
}

uint64_t pacing_hold(uint64_t held_until, uint64_t due, uint64_t now)
{
	if (now <= due || now - due < STARVED_NS)
		return held_until;
	return MAX(held_until, now + MIN(HOLD_FACTOR * (now - due), LONGEST_HOLD_NS));
}
