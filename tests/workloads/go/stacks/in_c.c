/* The C half of stacks. Its compiler keeps no frame pointers. */
void calledBack(void);
void call_back(void);
void count_in_c(void);

static __attribute__((noinline)) void count_down(volatile long *left)
{
	while (*left)
		--*left;
}

void count_in_c(void)
{
	volatile long left = 100000;

	count_down(&left);
}

void call_back(void)
{
	calledBack();
	count_in_c();
}
