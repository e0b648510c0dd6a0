#include "shared.h"
#include "workload.h"

#ifdef SHIFTED
static volatile char shift[4096] __attribute__((used)) = {1};
#endif

int shared_level = 1;
long library_round = 1;
static volatile short library_private = 1;

PROBED static void library_note(void)
{
	__asm__ volatile("" : : "r"(__builtin_frame_address(0)), "r"(shared_level));
}

void library_visit(long round)
{
	library_round = round + 400;
	library_private = (short)-round;
	library_note();
}
