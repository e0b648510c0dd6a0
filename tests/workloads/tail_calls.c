/* tail_calls again|deeper: tail calls after which one call looks like two, or two like one. */
/* Build flags: -foptimize-sibling-calls -fomit-frame-pointer */
#include <string.h>

#include "workload.h"

static volatile long sink;

static void ping(long turns);

PROBED static void pong(long turns)
{
	sink++;
	ping(turns - 1);
}

PROBED static void ping(long turns)
{
	sink++; /* On arm64, a return just after a first branch could have no probe. */
	if (turns)
		pong(turns);
}

static void count(void)
{
	sink++;
}

static void (*volatile const unknown)(void) = count;

PROBED static void leaves(void)
{
	unknown();
}

/* Like a virtual call: one return address, whichever function is called. */
PROBED static void dispatch(void (*function)(void))
{
	function();
	sink++;
}

PROBED static void container(void)
{
	dispatch(leaves);
	sink++;
}

int main(int argc, char **argv)
{
	require(argc == 2, "usage");
	wait_for_go();
	if (!strcmp(argv[1], "again")) {
		ping(3);
		ping(2);
	} else {
		dispatch(leaves);
		dispatch(container);
	}
	return 0;
}
