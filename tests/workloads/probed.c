/*
 * probed MODE: functions and USDT probes to put probes on. The build links it in several ways.
 * Each call that a test should see is logged with the time around it.
 */
/* Build flags: -foptimize-sibling-calls -fomit-frame-pointer */
#define _SDT_HAS_SEMAPHORES 1
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/sdt.h>
#include <sys/syscall.h>

#include "workload.h"

#define PAUSE (2 * MS)

__attribute__((section(".probes"))) volatile unsigned short shop_order_semaphore;
__attribute__((section(".probes"))) volatile unsigned short shop_paid_semaphore;

struct till {
	long unused[5];
	int balance;
} till;

static jmp_buf escape;
static volatile long sink;

PROBED long handle(long id, const char *name, long c, long d, long e, long f, long on_stack)
{
	sleep_ns(PAUSE);
	sink = name[0] + c + d + e + f + on_stack;
	return -id;
}

PROBED void recurse(long depth)
{
	if (depth)
		recurse(depth - 1);
	sleep_ns(PAUSE);
}

PROBED long tail_callee(long value)
{
	sleep_ns(PAUSE);
	return value;
}

PROBED long tail_caller(long value)
{
	tail_callee(value);
	return tail_callee(value + 1);
}

PROBED __attribute__((cold)) void complain(void)
{
	sleep_ns(PAUSE);
}

PROBED long with_cold_part(long value)
{
	if (value < 0) {
		complain();
		sink = value;
		return sink * 3;
	}
	return value + sink;
}

PROBED void jump_out(long really)
{
	sleep_ns(PAUSE);
	if (really)
		longjmp(escape, 1);
}

PROBED static long quick_way(long value)
{
	return value;
}

PROBED static long slow_way(long value)
{
	sleep_ns(PAUSE);
	return value;
}

static volatile int is_quick;

__attribute__((used)) static long (*choose_way(void))(long)
{
	return is_quick ? quick_way : slow_way;
}

long chosen(long value) __attribute__((ifunc("choose_way")));

INLINED void order(int id, const char *item)
{
	till.balance = -10 * id;
	if (shop_order_semaphore)
		DTRACE_PROBE4(shop, order, id, item, 7, (unsigned char)(200 + id));
	sleep_ns(PAUSE);
	/* What PostgreSQL's probes have, and an operand that no tracer reads. */
	// clang-format off
	__asm__ volatile("" ::: "memory");
#ifdef __aarch64__
	__asm__ volatile(STAP_PROBE_ASM(shop, paid, -4@[%0] 8f@d0) :: "r"(&till.balance) : "memory");
#else
	__asm__ volatile(STAP_PROBE_ASM(shop, paid, -4@40+till(%%rip) 8f@%%xmm0) ::: "memory");
#endif
	// clang-format on
}

static void place_orders(void)
{
	TIMED_CALL(order(sink + 1, "tea"));
	TIMED_CALL(order(sink + 2, "jam"));
	TIMED_CALL(order(sink + 3, "pie"));
}

static void call_handle(void)
{
	static const char *const names[] = {"zero", "one", "two", "three", "four"};

	for (long id = 0; id < 5; id++)
		TIMED_CALL(handle(id - 1, names[id], 0, 0, 0, 1L << id, 100 + id));
}

static void jump_and_return(void)
{
	for (volatile int i = 0; i < 3; i++)
		if (!setjmp(escape))
			jump_out(i == 1);
}

static void make_system_calls(void)
{
	for (size_t count = 1; count <= 3; count++) {
		int fd = openat(AT_FDCWD, count == 2 ? "/no/such/file" : "/dev/null", O_WRONLY);

		sink = pwrite(fd, "abc", count, 0);
		close(fd);
	}
	prctl(PR_SET_NAME, "renamed");
	sink = pwrite(-1, "abcd", 4, 0);
}

/* Kills the process at any system call that a plain program has no use for. */
static void allow_only_old_system_calls(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, SYS_getrandom, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {sizeof(filter) / sizeof(filter[0]), filter};

	require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
	require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

static void run(const char *mode)
{
	if (!strcmp(mode, "handle") || !strcmp(mode, "seccomp")) {
		call_handle();
	} else if (!strcmp(mode, "recurse")) {
		TIMED_CALL(recurse(4));
	} else if (!strcmp(mode, "tail")) {
		tail_callee(0);
		TIMED_CALL(tail_caller(1));
		tail_callee(0);
	} else if (!strcmp(mode, "cold")) {
		TIMED_CALL(with_cold_part(-1));
	} else if (!strcmp(mode, "longjmp")) {
		jump_and_return();
	} else if (!strcmp(mode, "ifunc")) {
		TIMED_CALL(sink = chosen(1));
	} else if (!strcmp(mode, "usdt")) {
		place_orders();
	} else if (!strcmp(mode, "syscalls")) {
		make_system_calls();
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	if (!strcmp(mode, "seccomp"))
		allow_only_old_system_calls();
	log_event("semaphore", "'address': %lu", (unsigned long)&shop_order_semaphore);
	wait_for_go();
	run(mode);
	return 0;
}
