/*
 * count_calls PID LIMIT SET_IP FUNCTION:ADDRESS...
 *
 * Logs the outermost calls that a single-threaded process makes, by ptrace and breakpoints, as a
 * check on perfgate. FUNCTION is a number, which the copies of one function share. Each is followed
 * for LIMIT calls. SET_IP is the address of _Unwind_SetIP, or 0: it tells where a throw will land.
 *
 * A call is over once the stack pointer is above its return address. That is looked at where it
 * can first be so: at that address, and where throws land.
 */
#include <elf.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "workload.h"

#ifdef __aarch64__
typedef uint32_t instruction;
#define BREAKPOINT 0xd4200000
#define PUSHED_BYTES 0
#define TRAP_ADDRESS(registers) ((registers).pc)
#define STACK_POINTER(registers) ((registers).sp)
#define SECOND_ARGUMENT(registers) ((registers).regs[1])
#define LINK_REGISTER(registers) ((registers).regs[30])
#else
typedef uint8_t instruction;
#define BREAKPOINT 0xcc
#define PUSHED_BYTES 8
#define TRAP_ADDRESS(registers) (--(registers).rip)
#define STACK_POINTER(registers) ((registers).rsp)
#define SECOND_ARGUMENT(registers) ((registers).rsi)
#define LINK_REGISTER(registers) 0
#endif
#define MAX_FUNCTIONS 65536

struct function {
	long calls;
	bool is_open;
};

struct breakpoint {
	uint64_t address;
	instruction original;
	bool is_set;
	bool is_permanent;
	int awaited_returns;
	struct function *entry_of;
};

struct call {
	struct function *function;
	uint64_t stack_pointer;
	struct breakpoint *returns_to;
};

static pid_t pid;
static int memory;
static long limit;
static void *breakpoints;
static struct function functions[MAX_FUNCTIONS];
static struct call open_calls[MAX_FUNCTIONS];
static int depth;

static int by_address(const void *left, const void *right)
{
	const struct breakpoint *a = left, *b = right;

	return (a->address > b->address) - (a->address < b->address);
}

static struct breakpoint *breakpoint_at(uint64_t address)
{
	struct breakpoint **known =
		tfind(&(struct breakpoint){.address = address}, &breakpoints, by_address);

	if (known)
		return *known;

	struct breakpoint *point = calloc(1, sizeof(*point));

	require(point != NULL, "calloc");
	point->address = address;
	require(pread(memory, &point->original, sizeof(instruction), (off_t)address) > 0,
		"reading code");
	require(tsearch(point, &breakpoints, by_address) != NULL, "tsearch");
	return point;
}

static void set(struct breakpoint *point, bool is_set)
{
	const instruction code = is_set ? BREAKPOINT : point->original;

	if (point->is_set != is_set)
		require(pwrite(memory, &code, sizeof(code), (off_t)point->address) > 0,
			"writing code");
	point->is_set = is_set;
}

static bool is_wanted(const struct breakpoint *point)
{
	return point->is_permanent || point->awaited_returns ||
	       (point->entry_of && point->entry_of->calls < limit);
}

static void keep_breakpoint_at(uint64_t address)
{
	struct breakpoint *point = breakpoint_at(address);

	point->is_permanent = true;
	set(point, true);
}

static void end_calls(const struct breakpoint *here, uint64_t stack_pointer)
{
	/* A tail call enters with the stack pointer of its caller's entry. */
	const bool is_entry = here->entry_of && !PUSHED_BYTES;

	while (depth &&
	       open_calls[depth - 1].stack_pointer + PUSHED_BYTES + is_entry <= stack_pointer) {
		const struct call *call = &open_calls[--depth];
		const bool returned = call->returns_to == here &&
				      stack_pointer == call->stack_pointer + PUSHED_BYTES;

		call->function->is_open = false;
		call->returns_to->awaited_returns--;
		log_event(returned ? "returned" : "unwound", "'function': %td",
			  call->function - functions);
	}
}

/* ADDRESS is the one to return to, unless that is on the stack. */
static void begin_call(struct function *function, uint64_t stack_pointer, uint64_t address)
{
	if (function->is_open)
		log_event("nested", "'function': %td", function - functions);
	if (function->is_open || function->calls >= limit)
		return;
	require(pread(memory, &address, PUSHED_BYTES, (off_t)stack_pointer) == PUSHED_BYTES,
		"reading the stack");

	struct breakpoint *returns_to = breakpoint_at(address);

	function->is_open = true;
	function->calls++;
	returns_to->awaited_returns++;
	set(returns_to, true);
	open_calls[depth++] = (struct call){function, stack_pointer, returns_to};
	log_event("called", "'function': %td, 'from': %lu", function - functions, address);
}

/* Runs the process to its next trap. Returns false if it exited instead. */
static bool run(enum __ptrace_request how)
{
	int status = 0;

	require(!ptrace(how, pid, 0, 0) && waitpid(pid, &status, 0) == pid, "running");
	if (WIFEXITED(status))
		return false;
	if (status >> 8 != SIGTRAP) {
		fprintf(stderr, "a signal, a thread or a child: wait status %#x\n", status);
		exit(1);
	}
	return true;
}

static void attach(void)
{
	const long options =
		PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
	char path[64];

	require(!ptrace(PTRACE_SEIZE, pid, 0, options) && !ptrace(PTRACE_INTERRUPT, pid, 0, 0) &&
			waitpid(pid, NULL, 0) == pid,
		"attaching");
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	memory = open(path, O_RDWR);
	require(memory >= 0, path);
}

int main(int argc, char **argv)
{
	const uint64_t set_ip = number_argument(argc, argv, 3, 0);

	pid = (pid_t)number_argument(argc, argv, 1, 0);
	limit = number_argument(argc, argv, 2, 0);
	attach();
	if (set_ip)
		keep_breakpoint_at(set_ip);
	for (int i = 4; i < argc; i++) {
		char *colon;
		const unsigned long function = strtoul(argv[i], &colon, 0);

		require(*colon == ':' && function < MAX_FUNCTIONS, argv[i]);

		struct breakpoint *entry = breakpoint_at(strtoul(colon + 1, NULL, 0));

		entry->entry_of = &functions[function];
		set(entry, true);
	}
	log_event("ready", "'entries': %d", argc - 4);

	while (run(PTRACE_CONT)) {
		struct user_regs_struct registers;
		struct iovec all = {&registers, sizeof(registers)};

		require(!ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &all), "reading registers");

		struct breakpoint *here = breakpoint_at(TRAP_ADDRESS(registers));

		require(here->is_set, "a trap that is not ours");
		require(!ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &all), "writing registers");
		end_calls(here, STACK_POINTER(registers));
		if (here->entry_of)
			begin_call(here->entry_of, STACK_POINTER(registers),
				   LINK_REGISTER(registers));
		if (here->address == set_ip)
			keep_breakpoint_at(SECOND_ARGUMENT(registers));
		set(here, false);
		if (is_wanted(here)) {
			require(run(PTRACE_SINGLESTEP), "stepping");
			set(here, true);
		}
	}
	return 0;
}
