#include "shared.h"
#include "workload.h"

static volatile long twin;

PROBED static void other_note(void)
{
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)));
}

void other_visit(long round)
{
	twin = round + 600;
	other_note();
}
