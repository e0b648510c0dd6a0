/* Registers, calling conventions and the operands of USDT notes. */
#include <asm/ptrace.h>
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "probe/variables.h"
#include "probe/x86.h"

/* Why a value cannot be used. Each follows its name in a message. */
#define NOT_YET_KNOWN                                                                              \
	"is not known at entry, where a span's condition and label apply; "                        \
	"it needs a uretprobe or kretprobe"
#define GONE "is gone when the function returns; use it on the probe at entry"
#define UNREADABLE "is kept in a form that perfgate cannot read, such as a floating-point register"
#define UNNAMED "is in a variable that the file's symbols do not name; install its debug file"
#define AMBIGUOUS                                                                                  \
	"is in a static variable whose name several source files use, and the file does not say "  \
	"which is meant; build with -g and without -gsplit-dwarf, or rename it"

#define AT(name) offsetof(struct pt_regs, name)
#define NUMBERED(name)                                                                             \
	{                                                                                          \
		{#name, #name "d", #name "w", #name "b"}, AT(name)                                 \
	}

static const struct {
	const char *names[4]; /* for 8, 4, 2 and 1 bytes */
	uint16_t offset;
} registers[] = {
	{{"rax", "eax", "ax", "al"}, AT(rax)},
	{{"rcx", "ecx", "cx", "cl"}, AT(rcx)},
	{{"rdx", "edx", "dx", "dl"}, AT(rdx)},
	{{"rbx", "ebx", "bx", "bl"}, AT(rbx)},
	{{"rsp", "esp", "sp", "spl"}, AT(rsp)},
	{{"rbp", "ebp", "bp", "bpl"}, AT(rbp)},
	{{"rsi", "esi", "si", "sil"}, AT(rsi)},
	{{"rdi", "edi", "di", "dil"}, AT(rdi)},
	NUMBERED(r8),
	NUMBERED(r9),
	NUMBERED(r10),
	NUMBERED(r11),
	NUMBERED(r12),
	NUMBERED(r13),
	NUMBERED(r14),
	NUMBERED(r15),
	{{"rip"}, AT(rip)},
	{{"rflags"}, AT(eflags)},
};

const enum x86_register x86_arguments[REGISTER_ARGUMENTS] = {DI, SI, DX, CX, R8, R9};
static const enum x86_register go_arguments[] = {AX, BX, CX, DI, SI, R8, R9, R10, R11};

static bool is_high_byte(const char *name)
{
	return strlen(name) == 2 && name[1] == 'h' && strchr("abcd", name[0]);
}

enum x86_register x86_register_named(const char *name, unsigned int *size)
{
	const char low_byte[] = {name[0], 'l', '\0'};

	if (is_high_byte(name))
		name = low_byte;
	for (unsigned int width = 0; width < 4; width++) {
		*size = 8U >> width;
		for (size_t i = 0; i < ARRAY_SIZE(registers); i++)
			if (registers[i].names[width] && !strcmp(name, registers[i].names[width]))
				return i;
	}
	return NO_REGISTER;
}

struct pg_operand x86_register_operand(enum x86_register which)
{
	return (struct pg_operand){
		.source = PG_SOURCE_CONTEXT, .base = registers[which].offset, .size = 8};
}

void arch_entry_values(const struct entry_site *entry, enum pg_pointer pointer,
		       struct values *values)
{
	const enum x86_register *passed = entry->is_go ? go_arguments : x86_arguments;
	int count = entry->is_go ? ARRAY_SIZE(go_arguments) : REGISTER_ARGUMENTS;

	for (int i = 0; i < (entry->is_go ? count : MAX_ARGUMENTS); i++) {
		struct value value = {.operand = x86_register_operand(SP), .pointer = pointer};

		if (i < count) {
			uint8_t moved = entry->moved_to[passed[i]];

			value.operand = x86_register_operand(moved ? moved - 1U : passed[i]);
		} else {
			value.operand.source = pointer == PG_POINTER_USER_TEXT
						       ? PG_SOURCE_USER_MEMORY
						       : PG_SOURCE_KERNEL_MEMORY;
			value.operand.value = 8L * (i - count + 1);
		}
		values_add_argument(values, i, value);
	}
	values_add_argument(values, -1, (struct value){.problem = NOT_YET_KNOWN});
}

void arch_return_values(enum pg_pointer pointer, struct values *values)
{
	values_add_argument(
		values, -1,
		(struct value){.operand = x86_register_operand(AX), .pointer = pointer});
	for (int i = 0; i < MAX_ARGUMENTS; i++)
		values_add_argument(values, i, (struct value){.problem = GONE});
}

/* Reads "%NAME" at *AT. */
static enum x86_register read_register(const char **at, unsigned int *size)
{
	char name[8] = "";
	size_t length = 0;

	*at += strspn(*at, " ");
	if (**at != '%')
		return NO_REGISTER;
	for ((*at)++; isalnum((unsigned char)**at) && length < sizeof(name) - 1; (*at)++)
		name[length++] = **at;
	return x86_register_named(name, size);
}

static const char *find_variable(struct binary *binary, uint64_t site, const char *text,
				 size_t length, uint64_t *address)
{
	auto_free char *name = xstrndup(text, length);
	const int err = variable_find(binary, name, site, address);

	return err == -ENOTUNIQ ? AMBIGUOUS : err ? UNNAMED : NULL;
}

/* Reads a sum of numbers and at most one symbol, up to a '(' or the end. */
static const char *read_sum(struct binary *binary, uint64_t site, const char **at, uint64_t *sum,
			    bool *has_symbol)
{
	while (**at && **at != '(') {
		bool is_negative = **at == '-';
		const char *start = *at + (is_negative || **at == '+');
		size_t length = strcspn(start, "+-(");
		uint64_t term;
		char *end;

		*at = start + length;
		if (isdigit((unsigned char)*start)) {
			term = strtoull(start, &end, 0);
			if (end != *at)
				return UNREADABLE;
		} else if (!length || is_negative || *has_symbol ||
			   strcspn(start, "%@:") < length) {
			return UNREADABLE;
		} else {
			const char *problem = find_variable(binary, site, start, length, &term);

			if (problem)
				return problem;
			*has_symbol = true;
		}
		*sum += is_negative ? -term : term;
	}
	return NULL;
}

/* Reads "(BASE,INDEX,SCALE)", of which any part, or all, may be missing. */
static bool read_address(const char *at, enum x86_register *base, struct pg_operand *operand)
{
	unsigned int size = 8;

	*base = NO_REGISTER;
	if (!*at++)
		return true;
	if (*at != ',' && ((*base = read_register(&at, &size)) == NO_REGISTER || size != 8))
		return false;
	if (*at == ',') {
		at++;

		enum x86_register index = read_register(&at, &size);
		char *end = NULL;

		if (index == NO_REGISTER || size != 8)
			return false;
		operand->index = registers[index].offset;
		operand->scale = *at == ',' ? strtoul(at + 1, &end, 10) : 1;
		at = end ?: at;
	}
	return !strcmp(at, ")");
}

static const char *parse_memory(struct binary *binary, uint64_t address, const char *at,
				struct pg_operand *operand)
{
	uint64_t sum = 0;
	bool has_symbol = false;
	enum x86_register base;
	const char *problem = read_sum(binary, address, &at, &sum, &has_symbol);

	if (problem)
		return problem;
	if (!read_address(at, &base, operand) || (base == IP && !has_symbol))
		return UNREADABLE;
	/* Counted from the probe's own address, it is right wherever the file is loaded. */
	if (base == IP || base == NO_REGISTER) {
		base = IP;
		sum -= address;
	}
	operand->source = PG_SOURCE_USER_MEMORY;
	operand->base = registers[base].offset;
	operand->value = (int64_t)sum;
	return NULL;
}

static const char *parse_constant(struct binary *binary, uint64_t address, const char *at,
				  struct pg_operand *operand)
{
	unsigned int spare_bits = 64 - 8 * operand->size;
	uint64_t sum = 0;
	bool has_symbol = false;
	const char *problem = read_sum(binary, address, &at, &sum, &has_symbol);

	sum <<= spare_bits;
	operand->source = PG_SOURCE_CONSTANT;
	operand->value =
		operand->is_signed ? (int64_t)sum >> spare_bits : (int64_t)(sum >> spare_bits);
	return problem ?: *at ? UNREADABLE : NULL;
}

const char *arch_parse_operand(struct binary *binary, uint64_t address, const char *text,
			       struct pg_operand *operand)
{
	const char *at = text;

	*operand = (struct pg_operand){.size = 8};
	if (strchr(text, '@')) {
		operand->is_signed = *at == '-';
		at += operand->is_signed;
		if (!*at || !strchr("1248", *at) || at[1] != '@')
			return UNREADABLE;
		operand->size = *at - '0';
		at += 2;
	}
	if (*at == '$')
		return parse_constant(binary, address, at + 1, operand);
	if (*at != '%')
		return *at ? parse_memory(binary, address, at, operand) : UNREADABLE;

	bool is_high = is_high_byte(at + 1);
	unsigned int size;
	enum x86_register which = read_register(&at, &size);

	if (which == NO_REGISTER || *at)
		return UNREADABLE;
	operand->source = PG_SOURCE_CONTEXT;
	operand->base = registers[which].offset + is_high;
	return NULL;
}
