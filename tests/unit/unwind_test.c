/* Unwinds copies of this process's own stack. */
#include "named_stack.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "arch/machine.h"
#include "symbol/unwind/unwind.h"

#define TRAMPOLINE 0x7ffffffde000ULL
#define NO_TAIL_CALL() __asm__ volatile("")
/* Asking for the frame's address makes the compiler keep a frame pointer. */
#define KEEP_FRAME_POINTER() __asm__ volatile("" : : "r"(__builtin_frame_address(0)))

static struct symbolizer *symbolizer;
static struct raw_stack raw;
static uint64_t registers[REGISTER_COUNT];
static uint64_t memory[32768];
static uint64_t chain[127];
static struct pg_return hijacked;

int main(void);

static bool peek(uint64_t address, uint64_t *value)
{
	const uint64_t offset = address - registers[REGISTER_SP];

	if (offset >= raw.memory_size || offset % WORD_BYTES)
		return false;
	*value = memory[offset / WORD_BYTES];
	return true;
}

/* As the kernel walks frame pointers. */
static void make_chain(void)
{
	uint64_t fp = registers[REGISTER_FP];

	chain[0] = registers[REGISTER_IP];
	raw.user = chain;
	raw.user_count = 1;
	while (raw.user_count < ARRAY_SIZE(chain) &&
	       peek(fp + WORD_BYTES, &chain[raw.user_count]) && peek(fp, &fp))
		raw.user_count++;
}

static NOT_INLINED void sample(void)
{
	static const int order[REGISTER_COUNT] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		REG_R9,	 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};
	static ucontext_t context;
	auto_close int fd = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);

	KEEP_FRAME_POINTER();
	getcontext(&context);
	for (size_t i = 0; i < REGISTER_COUNT; i++)
		registers[i] = context.uc_mcontext.gregs[order[i]];
	raw = (struct raw_stack){
		.pid = getpid(),
		.time = now_ns(),
		.registers = registers,
		.memory = (uint8_t *)memory,
		.memory_size = pread(fd, memory, sizeof(memory), (off_t)registers[REGISTER_SP]),
	};
	make_chain();
}

static struct folded unwound(void)
{
	return fold(symbolizer_stack(symbolizer, &raw));
}

static void assert_whole(const char *part)
{
	const struct folded stack = unwound();

	assert_holds(stack.text, part);
	assert_holds(stack.text, ";main;");
	assert_lacks(stack.text, "CUT");
}

static int compare_and_sample(const void *left, const void *right)
{
	sample();
	return left != right;
}

static void unwinds_through_libc(void **state)
{
	int numbers[] = {2, 1};

	(void)state;
	qsort(numbers, ARRAY_SIZE(numbers), sizeof(*numbers), compare_and_sample);
	assert_whole("sample;compare_and_sample;");
	assert_whole(";unwinds_through_libc;");
}

static void equal_stacks_are_one_object(void **state)
{
	(void)state;
	sample();

	struct stack *first = symbolizer_stack(symbolizer, &raw);

	for (uint64_t minute = 0; minute < 4; minute++)
		symbolizer_forget_before(symbolizer, raw.time + minute * 61 * NS_PER_S);

	struct stack *again = symbolizer_stack(symbolizer, &raw);

	sample();

	struct stack *other = symbolizer_stack(symbolizer, &raw);

	assert_ptr_equal(first, again);
	assert_int_not_equal(first->uid, other->uid);
	stack_release(first);
	stack_release(again);
	stack_release(other);
}

static inline __attribute__((always_inline)) unsigned int inlined_caller(void)
{
	sample();
	return __LINE__ - 1;
}

static void finds_inlined_frames_and_lines(void **state)
{
	const unsigned int inner_line = inlined_caller();
	const unsigned int outer_line = __LINE__ - 1;
	struct stack *stack = symbolizer_stack(symbolizer, &raw);
	const struct location *location = stack->locations[1];

	(void)state;
	if (!stack->locations[0]->frames[0].file) {
		stack_release(stack);
		skip(); /* built without -g */
	}
	assert_int_equal(location->frame_count, 2);
	assert_string_equal(location->frames[0].function, "inlined_caller");
	assert_int_equal(location->frames[0].line, inner_line);
	assert_string_equal(location->frames[1].function, __func__);
	assert_int_equal(location->frames[1].line, outer_line);
	assert_holds(location->frames[1].file, __FILE__);
	stack_release(stack);
}

#define INLINE(name, callee)                                                                       \
	static inline __attribute__((always_inline)) void name(void)                               \
	{                                                                                          \
		callee();                                                                          \
	}
#define INLINE_2(name, callee) INLINE(name##a, callee) INLINE(name, name##a)
#define INLINE_8(name, callee)                                                                     \
	INLINE_2(name##b, callee)                                                                  \
	INLINE_2(name##c, name##b) INLINE_2(name##d, name##c) INLINE_2(name, name##d)
#define INLINE_32(name, callee)                                                                    \
	INLINE_8(name##e, callee)                                                                  \
	INLINE_8(name##f, name##e) INLINE_8(name##g, name##f) INLINE_8(name, name##g)

INLINE(innermost, sample)
INLINE_32(inner, innermost)
INLINE_32(outer, inner)

static void past_the_inlining_limit_the_innermost_are_left_out(void **state)
{
	(void)state;
	outer();
	NO_TAIL_CALL();

	struct stack *stack = symbolizer_stack(symbolizer, &raw);

	if (!stack->locations[0]->frames[0].file) {
		stack_release(stack);
		skip(); /* built without -g */
		return;
	}
	assert_int_equal(stack->locations[1]->frame_count, 1 + 63);

	const struct folded folded = fold(stack);

	assert_holds(folded.text, ";outer;past_the_inlining_limit");
	assert_lacks(folded.text, "sample;innermost;");
}

static void on_signal(int number)
{
	(void)number;
	sample();
	NO_TAIL_CALL();
}

static void unwinds_through_a_signal_frame(void **state)
{
	(void)state;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
	raise(SIGUSR1);
	assert_whole("sample;on_signal;");
	assert_whole(";unwinds_through_a_signal_frame;");
}

/* Pretends that the sampled function has just called ADDRESS. */
static void call_into(uint64_t address)
{
	memmove(memory + 1, memory, sizeof(memory) - WORD_BYTES);
	memory[0] = registers[REGISTER_IP];
	registers[REGISTER_SP] -= WORD_BYTES;
	registers[REGISTER_IP] = chain[0] = address;
}

static void unwinds_out_of_a_plt_entry(void **state)
{
	uint64_t entry;

	(void)state;
	/* Takes the address of the call's target, which C would take from the GOT. */
	__asm__("lea getppid@PLT(%%rip), %0" : "=r"(entry));
	sample();
	call_into(entry);
	assert_whole("getppid@plt;sample;unwinds_out_of_a_plt_entry;");
}

static void unwinds_generated_code_by_frame_pointer(void **state)
{
	/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
	static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};

	(void)state;
	symbolizer_scan(symbolizer, getpid());

	/* This comes after the scan, and no record tells of it. */
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void (*generated)(void (*)(void)) = memcpy(page, code, sizeof(code));

	generated(sample);
	assert_whole("sample;[jit];unwinds_generated_code_by_frame_pointer;");
	munmap(page, 4096);
}

static NOT_INLINED void descend(int depth)
{
	KEEP_FRAME_POINTER();
	if (depth)
		descend(depth - 1);
	else
		sample();
	NO_TAIL_CALL();
}

static size_t count_of(const char *text, const char *part)
{
	size_t count = 0;

	for (; (text = strstr(text, part)); text++)
		count++;
	return count;
}

static void splices_the_kernels_chain_only_where_it_joins(void **state)
{
	(void)state;
	descend(99);
	raw.memory_size = 512;
	assert_int_equal(count_of(unwound().text, "descend;"), 100);

	/* Now the last frame in the copy keeps something else in that register. */
	for (size_t i = 0; i < raw.memory_size / WORD_BYTES; i++)
		if (memory[i] - registers[REGISTER_SP] - raw.memory_size < 256)
			memory[i] = 7;

	const struct folded stack = unwound();

	assert_in_range(count_of(stack.text, "descend;"), 1, 40);
	assert_holds(stack.text, "CUT");
}

static void a_stack_past_the_depth_limit_is_cut(void **state)
{
	(void)state;
	descend(MAX_STACK_DEPTH + 10);

	struct stack *stack = symbolizer_stack(symbolizer, &raw);

	assert_int_equal(stack->count, MAX_STACK_DEPTH);
	assert_true(stack->cut);
	stack_release(stack);
}

static NOT_INLINED void probed(void)
{
	hijacked = (struct pg_return){(uintptr_t)__builtin_frame_address(0) + WORD_BYTES,
				      (uintptr_t)__builtin_return_address(0)};
	sample();
	memory[(hijacked.slot - registers[REGISTER_SP]) / WORD_BYTES] = TRAMPOLINE;
	make_chain();
	raw.uprobes = (struct pg_uprobe_state){.trampoline = TRAMPOLINE, .return_count = 1};
	raw.returns = &hijacked;
}

static void puts_back_a_hijacked_return(void **state)
{
	(void)state;
	probed();
	assert_whole("sample;probed;puts_back_a_hijacked_return;");

	raw.uprobes.return_count = 0;
	assert_string_equal(unwound().text, "sample;probed;CUT");

	raw.uprobes.return_count = 1;
	raw.registers = NULL;
	assert_holds(unwound().text, "sample;probed;puts_back_a_hijacked_return;");
}

static void a_return_that_the_chain_skipped_displaces_no_other(void **state)
{
	(void)state;
	KEEP_FRAME_POINTER();
	probed();

	/* A second probed function has been entered, and has not yet set up its frame. */
	const struct pg_return returns[] = {{registers[REGISTER_SP], chain[0]}, hijacked};
	/* What older and newer kernels report in the outer function's slot. */
	const uint64_t reported[] = {TRAMPOLINE, returns[0].address};

	raw.registers = NULL;
	raw.returns = returns;
	raw.uprobes.return_count = ARRAY_SIZE(returns);
	chain[0] = (uintptr_t)descend;
	chain[3] = (uintptr_t)main + 1;
	raw.user_count = 4;
	for (size_t i = 0; i < ARRAY_SIZE(reported); i++) {
		chain[2] = reported[i];
		assert_whole("descend;probed;a_return_that_the_chain_skipped_displaces_no_other;");
	}
}

static void unwinds_out_of_the_trampoline(void **state)
{
	(void)state;
	probed();

	const size_t popped = hijacked.slot + WORD_BYTES - registers[REGISTER_SP];

	assert_true(peek(hijacked.slot - WORD_BYTES, &registers[REGISTER_FP]));
	registers[REGISTER_SP] += popped;
	registers[REGISTER_IP] = chain[0] = TRAMPOLINE + BREAKPOINT_BYTES;
	raw.memory += popped;
	raw.memory_size -= popped;
	assert_whole("[uprobes];unwinds_out_of_the_trampoline;");
}

static void names_an_instruction_that_is_stepped_out_of_line(void **state)
{
	(void)state;
	sample();
	call_into(TRAMPOLINE + 2 * UPROBE_SLOT_BYTES);
	raw.uprobes =
		(struct pg_uprobe_state){.trampoline = TRAMPOLINE, .stepping = (uintptr_t)probed};
	assert_whole("probed;sample;names_an_instruction");
}

static void noise_never_leads_in_circles(void **state)
{
	unsigned int seed = 1;

	(void)state;
	sample();
	for (int round = 0; round < 2000; round++) {
		const uint64_t bases[] = {registers[REGISTER_SP], (uintptr_t)sample,
					  getauxval(AT_SYSINFO_EHDR)};

		raw.memory_size = 1 + rand_r(&seed) % 512;
		for (size_t i = 0; i < 64; i++)
			memory[i] = bases[rand_r(&seed) % 3] + rand_r(&seed) % 512 * WORD_BYTES;
		registers[REGISTER_IP] = (uintptr_t)sample + rand_r(&seed) % 200;
		registers[REGISTER_FP] = memory[0];
		raw.user_count = 1;

		struct stack *stack = symbolizer_stack(symbolizer, &raw);

		assert_in_range(stack->count, 1, 65);
		stack_release(stack);
	}
}

static int start(void **state)
{
	(void)state;
	symbolizer = symbolizer_new(false);
	return 0;
}

static int stop(void **state)
{
	(void)state;
	symbolizer_free(symbolizer);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unwinds_through_libc),
		cmocka_unit_test(equal_stacks_are_one_object),
		cmocka_unit_test(finds_inlined_frames_and_lines),
		cmocka_unit_test(past_the_inlining_limit_the_innermost_are_left_out),
		cmocka_unit_test(unwinds_through_a_signal_frame),
		cmocka_unit_test(unwinds_out_of_a_plt_entry),
		cmocka_unit_test(unwinds_generated_code_by_frame_pointer),
		cmocka_unit_test(splices_the_kernels_chain_only_where_it_joins),
		cmocka_unit_test(a_stack_past_the_depth_limit_is_cut),
		cmocka_unit_test(puts_back_a_hijacked_return),
		cmocka_unit_test(a_return_that_the_chain_skipped_displaces_no_other),
		cmocka_unit_test(unwinds_out_of_the_trampoline),
		cmocka_unit_test(names_an_instruction_that_is_stepped_out_of_line),
		cmocka_unit_test(noise_never_leads_in_circles),
	};

	return cmocka_run_group_tests(tests, start, stop);
}
