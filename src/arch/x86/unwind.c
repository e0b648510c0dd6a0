#include "arch/unwind.h"

#include <string.h>
#include <sys/ucontext.h>

#include "arch/frame_state.h"
#include "arch/x86/disassembler.h"
#include "arch/x86/x86.h"

#define WORD ((int64_t)WORD_BYTES)
/* SP is a multiple of this at a call, and so a frame's top is too. */
#define STACK_ALIGNMENT 16
#define FUNCTION_ALIGNMENT 16

// clang-format off
#define LETTERED(x) {{X86_REG_R##x##X, X86_REG_E##x##X, X86_REG_##x##X, X86_REG_##x##L}, REG_R##x##X}
#define NAMED(x) {{X86_REG_R##x, X86_REG_E##x, X86_REG_##x, X86_REG_##x##L}, REG_R##x}
#define NUMBERED(n) {{X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B}, REG_R##n}

static const struct {
	x86_reg names[4]; /* the whole register first */
	int in_context;	  /* its index in a signal frame */
} register_info[REGISTER_COUNT] = {
	LETTERED(A), LETTERED(D), LETTERED(C), LETTERED(B),
	NAMED(SI), NAMED(DI), NAMED(BP), NAMED(SP),
	NUMBERED(8), NUMBERED(9), NUMBERED(10), NUMBERED(11),
	NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
	{.in_context = REG_RIP},
};
// clang-format on

static int register_holding(unsigned int name)
{
	for (int number = 0; number < GENERAL_REGISTERS; number++)
		for (size_t i = 0; i < ARRAY_SIZE(register_info->names); i++)
			if (register_info[number].names[i] == name)
				return number;
	return NO_REGISTER;
}

static int whole_register(x86_reg name)
{
	const int number = register_holding(name);

	return number >= 0 && register_info[number].names[0] == name ? number : NO_REGISTER;
}

static struct term address_in(const struct frame_state *state, const cs_x86_op *operand)
{
	const int base = whole_register(operand->mem.base);

	if (base < 0 || operand->mem.index || operand->mem.segment)
		return (struct term){0};
	return plus(state->registers[base], operand->mem.disp);
}

static struct term value_of(const struct frame_state *state, const cs_x86_op *operand)
{
	if (operand->size == WORD_BYTES && operand->type == X86_OP_REG &&
	    whole_register(operand->reg) >= 0)
		return state->registers[whole_register(operand->reg)];
	if (operand->size == WORD_BYTES && operand->type == X86_OP_MEM)
		return frame_state_load(state, address_in(state, operand));
	return (struct term){0};
}

static void assign(struct frame_state *state, const cs_x86_op *operand, struct term value)
{
	if (operand->size != WORD_BYTES)
		value = (struct term){0};
	if (operand->type == X86_OP_MEM)
		frame_state_store(state, address_in(state, operand), value, false);
	else if (operand->type == X86_OP_REG && register_holding(operand->reg) >= 0)
		state->registers[register_holding(operand->reg)] = value;
}

static void push(struct frame_state *state, struct term value)
{
	struct term *sp = &state->registers[REGISTER_SP];

	*sp = plus(*sp, -WORD);
	frame_state_store(state, *sp, value, true);
}

static struct term pop(struct frame_state *state)
{
	struct term *sp = &state->registers[REGISTER_SP];
	const struct term value = frame_state_load(state, *sp);

	*sp = plus(*sp, WORD);
	return value;
}

static void forget_written(struct frame_state *state, const struct disassembler *disassembler)
{
	cs_regs read;
	cs_regs written;
	uint8_t read_count;
	uint8_t written_count = 0;

	cs_regs_access(disassembler->handle, disassembler->instruction, read, &read_count, written,
		       &written_count);
	for (size_t i = 0; i < written_count; i++)
		if (register_holding(written[i]) >= 0)
			state->registers[register_holding(written[i])] = (struct term){0};
}

static unsigned int alignment_bit(int64_t offset)
{
	return 1U << (uint64_t)offset % STACK_ALIGNMENT / WORD_BYTES;
}

void frame_state_note_call(struct frame_state *state)
{
	const struct term sp = state->registers[REGISTER_SP];

	if (counts_from_sp(sp))
		state->call_alignments |= alignment_bit(sp.offset);
	frame_state_forget_scratch(state);
}

/* A switch jumps through a table of addresses, or adds an entry of a table to that table's. */
static bool is_switch(struct text *text, const cs_insn *instruction)
{
	const cs_x86_op *operand = instruction->detail->x86.operands;
	uint8_t before[3];

	if (operand->type == X86_OP_MEM)
		return operand->mem.index && !operand->mem.base;
	text_read(text, instruction->address - sizeof(before), before, sizeof(before));
	return (before[0] & 0xf8) == 0x48 && before[1] == 0x01 && before[2] >= 0xc0;
}

static enum path_step jump(struct frame_state *state, struct text *text, const cs_insn *instruction)
{
	const cs_x86_op *operand = instruction->detail->x86.operands;

	if (operand->type == X86_OP_IMM) {
		state->address = operand->imm;
		return PATH_ON;
	}
	if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
		return PATH_RETURN;
	return is_switch(text, instruction) ? PATH_PERHAPS : PATH_ANYWHERE;
}

/* False for an instruction that is of no special interest. */
static bool move_data(struct frame_state *state, const cs_insn *instruction)
{
	const cs_x86_op *to = &instruction->detail->x86.operands[0];
	const cs_x86_op *from = to + 1;

	switch (instruction->id) {
	case X86_INS_PUSH:
		push(state, value_of(state, to));
		return true;
	case X86_INS_PUSHFQ:
		push(state, (struct term){0});
		return true;
	case X86_INS_POP:
		assign(state, to, pop(state));
		return true;
	case X86_INS_POPFQ:
		pop(state);
		return true;
	case X86_INS_LEAVE:
		state->registers[REGISTER_SP] = state->registers[REGISTER_FP];
		state->registers[REGISTER_FP] = pop(state);
		return true;
	case X86_INS_MOV:
		assign(state, to, value_of(state, from));
		return true;
	case X86_INS_LEA:
		assign(state, to, address_in(state, from));
		return true;
	case X86_INS_ADD:
	case X86_INS_SUB:
		if (from->type != X86_OP_IMM || to->type != X86_OP_REG)
			return false;
		assign(state, to,
		       plus(value_of(state, to), (instruction->id == X86_INS_ADD ? 1 : -1) *
							 (int64_t)(int32_t)from->imm));
		return true;
	case X86_INS_SYSCALL:
		state->registers[AX] = state->registers[CX] = state->registers[R11] =
			(struct term){0};
		return true;
	default:
		return false;
	}
}

static enum path_step step(struct frame_state *state, struct disassembler *disassembler,
			   struct text *text, uint64_t *target)
{
	cs_insn *instruction = disassembler->instruction;
	uint8_t bytes[MAX_INSTRUCTION_BYTES];
	const size_t size = text_read(text, state->address, bytes, sizeof(bytes));

	if (!disassembler_decode(disassembler, bytes, size, state->address)) {
		state->address += x86_vector_length(bytes);
		return x86_vector_length(bytes) ? PATH_ON : PATH_NOWHERE;
	}
	state->address += instruction->size;
	switch (instruction->id) {
	case X86_INS_RET:
		return PATH_RETURN;
	case X86_INS_HLT:
		return PATH_HALT;
	case X86_INS_INT3:
	case X86_INS_UD2:
	case X86_INS_LJMP:
	case X86_INS_RETF:
		return PATH_NOWHERE;
	case X86_INS_CALL:
		frame_state_note_call(state);
		return PATH_PERHAPS;
	case X86_INS_JMP:
		return jump(state, text, instruction);
	default:
		break;
	}
	if (cs_insn_group(disassembler->handle, instruction, CS_GRP_JUMP)) {
		*target = instruction->detail->x86.operands[0].imm;
		return PATH_BRANCH;
	}
	if (!move_data(state, instruction))
		forget_written(state, disassembler);
	return PATH_ON;
}

enum path_step frame_state_step(struct frame_state *state, struct text *text, uint64_t *target)
{
	struct disassembler *disassembler = disassembler_lock();

	if (!disassembler)
		return PATH_NOWHERE;

	const enum path_step next = step(state, disassembler, text, target);

	disassembler_unlock();
	return next;
}

struct frame_rule frame_state_rule_at_start(const struct frame_state *state)
{
	const struct term sp = state->registers[REGISTER_SP];
	const struct term top = plus(sp, WORD);
	struct frame_rule rule = {top, .caller[REGISTER_IP] = frame_state_load(state, sp)};

	/* A path that runs on past a call that never returns, into the next function, is a word
	 * off. */
	if (!rule.caller[REGISTER_IP].kind ||
	    (counts_from_sp(top) &&
	     (top.offset < 0 || state->call_alignments & ~alignment_bit(top.offset))))
		return (struct frame_rule){};
	frame_state_add_restored(state, &rule);
	return rule;
}

struct frame_rule frame_state_rule_here(const struct frame_state *state)
{
	const struct term sp = state->registers[REGISTER_SP];
	const struct term fp = state->registers[REGISTER_FP];
	/* Unlike SP, a frame pointer does not depend on the path that was taken. */
	const bool framed =
		counts_from_sp(fp) &&
		(!counts_from_sp(sp) || is_same(frame_state_load(state, fp), sum(REGISTER_FP, 0)));
	const int base = framed ? REGISTER_FP : REGISTER_SP;
	const int64_t depth = -state->registers[base].offset;
	struct frame_rule rule = {sum(base, depth + WORD),
				  .caller[REGISTER_IP] = {TERM_LOADED, base, depth}};

	if (!counts_from_sp(state->registers[base]) || depth < 0)
		return (struct frame_rule){};
	frame_state_add_saved(state, base, &rule);
	return rule;
}

bool frame_state_left_function(const struct frame_state *state, struct text *text)
{
	const struct term sp = state->registers[REGISTER_SP];
	uint8_t bytes[2];

	/* A function makes all its calls with one alignment, and the next is entered a word off. */
	if (state->call_alignments == (alignment_bit(0) | alignment_bit(WORD)))
		return true;
	if (!state->call_alignments || state->address % FUNCTION_ALIGNMENT || !counts_from_sp(sp))
		return false;
	/* Pushes of rbx, rbp and r12 to r15. */
	text_read(text, state->address, bytes, sizeof(bytes));
	return bytes[0] == 0x53 || bytes[0] == 0x55 ||
	       (bytes[0] == 0x41 && (bytes[1] & 0xfc) == 0x54);
}

/* The length of the indirect call whose ModRM byte is at AT, counted from its opcode. */
static size_t indirect_call_length(const uint8_t *at)
{
	const unsigned int mode = at[0] >> 6;
	const bool has_index = mode != 3 && (at[0] & 7) == 4;
	const unsigned int base = at[has_index] & 7;

	return 2 + has_index + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

uint64_t arch_unsigned_address(uint64_t address)
{
	return address;
}

bool arch_follows_call(struct text *text, uint64_t address)
{
	enum {
		LONGEST = 7,
		DIRECT = 5
	};
	uint8_t bytes[LONGEST + 1] = {0};
	const uint8_t *end = bytes + LONGEST;
	const size_t count = address - text->segment.address < LONGEST
				     ? address - text->segment.address
				     : LONGEST;

	text_read(text, address - count, bytes + LONGEST - count, count);
	for (const uint8_t *at = bytes; at + 2 <= end; at++)
		if (at[0] == 0xff && (at[1] & 0x38) == 0x10 &&
		    at + indirect_call_length(at + 1) == end)
			return true;
	return end[-DIRECT] == 0xe8;
}

bool arch_follows_first_call(struct text *text, uint64_t address)
{
	uint8_t bytes[16];

	text_read(text, address - sizeof(bytes), bytes, sizeof(bytes));
	return memmem(bytes, sizeof(bytes), "\x31\xed", 2); /* xor %ebp,%ebp */
}

static bool holds(struct text *text, uint64_t address, const char *code, size_t size)
{
	uint8_t bytes[MAX_INSTRUCTION_BYTES];

	return text_read(text, address, bytes, size) == size && !memcmp(bytes, code, size);
}

struct frame_rule arch_signal_return_rule(struct text *text, uint64_t address)
{
	/* The number of rt_sigreturn goes to rax or to eax; then comes the system call. */
	static const char wide[] = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
	static const char narrow[] = "\xb8\x0f\0\0\0\x0f\x05";
	const size_t tail = 6;
	struct frame_rule rule = {sum(REGISTER_SP, 0), .is_signal_frame = true};

	if (!holds(text, address, wide, sizeof(wide) - 1) &&
	    !holds(text, address, narrow, sizeof(narrow) - 1) &&
	    !holds(text, address - 4, narrow + 1, tail) &&
	    !holds(text, address - tail, narrow + 1, tail))
		return (struct frame_rule){};
	for (int number = 0; number < REGISTER_COUNT; number++)
		rule.caller[number] =
			(struct term){TERM_LOADED, REGISTER_SP,
				      (int64_t)offsetof(ucontext_t, uc_mcontext.gregs) +
					      register_info[number].in_context * WORD};
	return rule;
}

struct frame_rule arch_frameless_rule(void)
{
	return (struct frame_rule){sum(REGISTER_SP, WORD),
				   .caller[REGISTER_IP] = {TERM_LOADED, REGISTER_SP, 0}};
}

/* Any frame has the caller's frame pointer at its top. */
struct frame_rule arch_go_frame_rule(int32_t size, int32_t first_size, bool is_injected)
{
	(void)first_size;
	(void)is_injected;
	struct frame_rule rule = {sum(REGISTER_SP, size + WORD),
				  .caller[REGISTER_IP] = {TERM_LOADED, REGISTER_SP, size}};

	if (size >= WORD)
		rule.caller[REGISTER_FP] = (struct term){TERM_LOADED, REGISTER_SP, size - WORD};
	return rule;
}

struct frame_rule arch_v8_frame_rule(struct text *text, uint64_t start, uint64_t address)
{
	static const char enter[] = "\x55\x48\x89\xe5"; /* push %rbp; mov %rsp,%rbp */
	uint8_t bytes[192];
	const size_t size = text_read(text, start, bytes, sizeof(bytes));
	const uint8_t *push = memmem(bytes, size, enter, sizeof(enter) - 1);

	if (!push || address > start + (push - bytes) + 1)
		return (struct frame_rule){};
	if (address <= start + (push - bytes))
		return arch_frameless_rule();
	return (struct frame_rule){sum(REGISTER_SP, 2 * WORD),
				   .caller[REGISTER_IP] = {TERM_LOADED, REGISTER_SP, WORD}};
}

/* pop %r10; lea N(%rsp,%rcx,8),%rsp; push %r10; ret */
bool arch_is_dropping_arguments(struct text *text, uint64_t address)
{
	static const char end[] = "\x41\x52\xc3";
	uint8_t bytes[2 + 5 + sizeof(end) - 1];
	const size_t size = text_read(text, address, bytes, sizeof(bytes));

	return memmem(bytes, size, end, sizeof(end) - 1) && *bytes != 0xc2 && *bytes != 0xc3;
}

/* After its system call, it pops two registers and returns to the address above them. */
int arch_trampoline_return_offset(uint64_t offset)
{
	switch (offset) {
	case 13:
		return 2 * WORD_BYTES;
	case 15:
		return WORD_BYTES;
	case 16:
		return 0;
	default:
		return -1;
	}
}
