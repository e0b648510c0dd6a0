#include "arch/unwind.h"

#include <signal.h>

#include "arch/arm64/arm64.h"
#include "arch/frame_state.h"

#define WORD ((int64_t)WORD_BYTES)
#define STACK_ALIGNMENT 16
#define EPILOGUE_INSTRUCTIONS 10
#define PROLOGUE_INSTRUCTIONS 48
#define SIGN_LINK_REGISTER 0xd503233f /* paciasp; pacibsp is 0x40 more */

static uint32_t word_at(struct text *text, uint64_t address)
{
	uint8_t bytes[INSTRUCTION_BYTES];

	text_read(text, address, bytes, sizeof(bytes));
	return a64_word(bytes);
}

struct a64_instruction a64_instruction_at(struct text *text, uint64_t address)
{
	return a64_decode(word_at(text, address));
}

static void forget(struct frame_state *state, uint32_t registers)
{
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		if (registers >> number & 1)
			state->registers[number] = (struct term){0};
}

void frame_state_note_call(struct frame_state *state)
{
	state->call_alignments = 1; /* SP is always aligned */
	frame_state_forget_scratch(state);
	forget(state, 1U << REGISTER_LINK);
}

static void access_memory(struct frame_state *state, struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;
	const size_t count = instruction.kind == A64_PAIR ? 2 : 1;
	const struct a64_access access = a64_access_of(instruction);
	const struct term base = state->registers[a64_rn(word)];
	const int numbers[] = {a64_rd(word), a64_rt2(word)};

	if (!access.is_whole)
		forget(state, a64_clobbers(instruction));
	for (size_t i = 0; access.is_whole && i < count; i++) {
		const struct term address = plus(base, access.offset + (int64_t)i * WORD);
		const bool is_zero = numbers[i] == ZERO_REGISTER;

		if (!access.loads)
			frame_state_store(state, address,
					  is_zero ? (struct term){0} : state->registers[numbers[i]],
					  false);
		else if (!is_zero)
			state->registers[numbers[i]] = frame_state_load(state, address);
	}
	if (access.writeback)
		state->registers[a64_rn(word)] = plus(base, access.writeback);
}

static void move_data(struct frame_state *state, struct a64_instruction instruction)
{
	const uint32_t word = instruction.word;
	const enum a64_kind kind = instruction.kind;
	const uint32_t clobbers = a64_clobbers(instruction);
	struct term *registers = state->registers;

	if (kind == A64_PAIR || kind == A64_SINGLE)
		access_memory(state, instruction);
	else if (kind == A64_ADD_IMMEDIATE && clobbers && a64_field(word, 31, 1))
		registers[a64_rd(word)] = plus(registers[a64_rn(word)], a64_addend(word));
	else if (kind == A64_MOV && clobbers && a64_rm(word) != ZERO_REGISTER)
		registers[a64_rd(word)] = registers[a64_rm(word)];
	else if (kind != A64_HINT) /* A signature is taken off as the stack is walked. */
		forget(state, clobbers);
}

enum path_step frame_state_step(struct frame_state *state, struct text *text, uint64_t *target)
{
	const uint64_t address = state->address;
	const struct a64_instruction instruction = a64_instruction_at(text, address);

	state->address += INSTRUCTION_BYTES;
	switch (instruction.kind) {
	case A64_UNKNOWN:
	case A64_TRAP:
		return PATH_NOWHERE;
	case A64_RET:
		return PATH_RETURN;
	case A64_BL:
	case A64_BLR:
		frame_state_note_call(state);
		return PATH_PERHAPS;
	case A64_B:
		state->address = a64_target(instruction, address);
		return PATH_ON;
	case A64_BR:
		return a64_is_switch(a64_instruction_at(text, address - INSTRUCTION_BYTES),
				     instruction)
			       ? PATH_PERHAPS
			       : PATH_ANYWHERE;
	case A64_B_COND ... A64_TBZ:
		*target = a64_target(instruction, address);
		return PATH_BRANCH;
	default:
		move_data(state, instruction);
		return PATH_ON;
	}
}

/* The caller's IP is what the link register would be at the return. */
static struct frame_rule returning_by_link(struct frame_rule rule, struct term otherwise)
{
	const struct term link = rule.caller[REGISTER_LINK];

	rule.caller[REGISTER_IP] = link.kind ? link : otherwise;
	rule.caller[REGISTER_LINK] = (struct term){0};
	return rule.caller[REGISTER_IP].kind && rule.top.kind == TERM_SUM ? rule
									  : (struct frame_rule){};
}

struct frame_rule frame_state_rule_at_start(const struct frame_state *state)
{
	struct frame_rule rule = {.top = state->registers[REGISTER_SP]};

	if (counts_from_sp(rule.top) && rule.top.offset < 0)
		return (struct frame_rule){};
	frame_state_add_restored(state, &rule);
	return returning_by_link(rule, state->registers[REGISTER_LINK]);
}

struct frame_rule frame_state_rule_here(const struct frame_state *state)
{
	const struct term fp = state->registers[REGISTER_FP];
	const struct term link = state->registers[REGISTER_LINK];
	const struct term unmoved = sum(REGISTER_LINK, 0);
	/* Unlike SP, a frame pointer does not depend on the path that was taken. */
	const int base =
		counts_from_sp(fp) && is_same(frame_state_load(state, fp), sum(REGISTER_FP, 0))
			? REGISTER_FP
			: REGISTER_SP;
	const int64_t depth = -state->registers[base].offset;
	struct frame_rule rule = {.top = sum(base, depth)};

	if (!counts_from_sp(state->registers[base]) || depth < 0)
		return (struct frame_rule){};
	frame_state_add_saved(state, base, &rule);
	/* In an epilogue its slot may be below SP by now. Before that, a loop may have made a call.
	 */
	if (is_same(link, unmoved) &&
	    (!rule.caller[REGISTER_LINK].kind || rule.caller[REGISTER_LINK].offset < 0))
		rule.caller[REGISTER_LINK] = unmoved;
	return returning_by_link(rule, (struct term){0});
}

/* stp x29, x30, [sp, #-SIZE]! */
static bool pushes_record(uint32_t word)
{
	return (word & 0xffe07fff) == 0xa9a07bfd;
}

bool frame_state_left_function(const struct frame_state *state, struct text *text)
{
	const uint32_t word = word_at(text, state->address);

	/* After a call, the link register is no longer worth saving. */
	return state->call_alignments && !state->registers[REGISTER_LINK].kind &&
	       (pushes_record(word) || (word & ~0x40U) == SIGN_LINK_REGISTER);
}

uint64_t arch_unsigned_address(uint64_t address)
{
	register uint64_t link __asm__("x30") = address;

	/* xpaclri, which does nothing on a CPU that cannot sign. */
	__asm__("hint #7" : "+r"(link));
	return link;
}

bool arch_follows_call(struct text *text, uint64_t address)
{
	const enum a64_kind kind = a64_instruction_at(text, address - INSTRUCTION_BYTES).kind;

	return address % INSTRUCTION_BYTES == 0 && (kind == A64_BL || kind == A64_BLR);
}

bool arch_follows_first_call(struct text *text, uint64_t address)
{
	for (uint64_t back = 2; back <= 6; back++) {
		const uint32_t word = word_at(text, address - back * INSTRUCTION_BYTES);

		if (word == 0xd280001d || word == 0xaa1f03fd) /* mov x29, #0; mov x29, xzr */
			return true;
	}
	return false;
}

struct frame_rule arch_signal_return_rule(struct text *text, uint64_t address)
{
	const int64_t context = sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs);
	struct frame_rule rule = {sum(REGISTER_SP, 0), .is_signal_frame = true};

	if (word_at(text, address) == 0xd4000001) /* svc #0 */
		address -= INSTRUCTION_BYTES;
	/* mov x8, #__NR_rt_sigreturn */
	if (word_at(text, address) != 0xd2801168 ||
	    word_at(text, address + INSTRUCTION_BYTES) != 0xd4000001)
		return (struct frame_rule){};
	for (int number = 0; number < REGISTER_COUNT; number++)
		rule.caller[number] =
			(struct term){TERM_LOADED, REGISTER_SP, context + number * WORD};
	return rule;
}

struct frame_rule arch_frameless_rule(void)
{
	return (struct frame_rule){sum(REGISTER_SP, 0),
				   .caller[REGISTER_IP] = sum(REGISTER_LINK, 0)};
}

uint64_t a64_record_popped_at(struct text *text, uint64_t address)
{
	for (uint64_t back = 1; back <= EPILOGUE_INSTRUCTIONS; back++) {
		const uint64_t at = address - back * INSTRUCTION_BYTES;
		const struct a64_instruction instruction = a64_instruction_at(text, at);

		/* ldp x29, x30, [sp...], in any mode */
		if ((instruction.word & 0xfe407fff) == 0xa8407bfd)
			return at;
		if (instruction.kind <= A64_BL ||
		    (instruction.kind >= A64_BR && instruction.kind <= A64_RET))
			break;
	}
	return 0;
}

/* No branch before the frame leads to code that moves SP, so the instructions are taken in order.
 */
struct frame_rule arch_v8_frame_rule(struct text *text, uint64_t start, uint64_t address)
{
	const struct term *fp;
	struct frame_state state;

	if (a64_record_popped_at(text, address))
		return arch_frameless_rule();
	frame_state_init(&state, start);
	for (fp = &state.registers[REGISTER_FP]; !counts_from_sp(*fp);
	     state.address += INSTRUCTION_BYTES) {
		if (state.address == address)
			return frame_state_rule_here(&state);
		if ((state.address - start) / INSTRUCTION_BYTES == PROLOGUE_INSTRUCTIONS)
			return (struct frame_rule){};
		move_data(&state, a64_instruction_at(text, state.address));
	}
	if (is_same(frame_state_load(&state, *fp), sum(REGISTER_FP, 0)))
		return (struct frame_rule){};

	/* In Node 18, the frame pointer of a regular expression is below the registers that it
	 * saves. */
	struct frame_rule rule = {.top = sum(REGISTER_FP, -fp->offset)};

	frame_state_add_saved(&state, REGISTER_FP, &rule);
	return returning_by_link(rule, (struct term){0});
}

/* The link register keeps the return address meanwhile. */
bool arch_is_dropping_arguments(struct text *text, uint64_t address)
{
	(void)text;
	(void)address;
	return false;
}

/* The return address is at a frame's bottom, and its frame pointer points just below that. */
struct frame_rule arch_go_frame_rule(int32_t size, int32_t first_size, bool is_injected)
{
	struct frame_rule rule = arch_frameless_rule();

	/* The signal's handler has pushed the link register, which a leaf still needs. */
	if (is_injected)
		rule.caller[REGISTER_LINK] = (struct term){TERM_LOADED, REGISTER_SP, size};
	rule.top.offset = size + (is_injected ? STACK_ALIGNMENT : 0);
	if (size)
		rule.caller[REGISTER_FP] = plus(rule.top, -WORD);
	if (size && size >= first_size)
		rule.caller[REGISTER_IP] =
			(struct term){TERM_LOADED, REGISTER_SP, size - first_size};
	return rule;
}

/* The trampoline is a lone breakpoint. */
int arch_trampoline_return_offset(uint64_t offset)
{
	(void)offset;
	return -1;
}
