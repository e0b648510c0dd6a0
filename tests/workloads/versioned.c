/* versioned: calls two versions of one exported symbol, each with its own argument. */
/* Build flags: -rdynamic -Wl,--version-script=tests/workloads/versioned.map */
#include "workload.h"

void old_pay(long amount);
void new_pay(long amount);

PROBED void old_pay(long amount)
{
	log_event("old", "'amount': %ld", amount);
}

PROBED void new_pay(long amount)
{
	log_event("new", "'amount': %ld", amount);
}

__asm__(".symver old_pay, pay@SHOP_1\n.symver new_pay, pay@@SHOP_2");

int main(void)
{
	wait_for_go();
	old_pay(1);
	new_pay(2);
	old_pay(3);
	new_pay(4);
	return 0;
}
