/* Operands as USDT notes have them: x1, 42, [sp], [x0, 8], [x0, x1] and [x0, x1, lsl 3]. */
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "arch/registers.h"

#define MAX_INDEX_SHIFT 3

static bool skip(const char **at, const char *word)
{
	const char *start = *at + strspn(*at, " ");

	if (strncmp(start, word, strlen(word)) != 0)
		return false;
	*at = start + strlen(word);
	return true;
}

static bool read_number(const char **at, int64_t *number)
{
	char *end;

	skip(at, "#");
	*number = (int64_t)strtoull(*at, &end, 0);
	if (end == *at)
		return false;
	*at = end;
	return true;
}

/* WIDTH is "x" for a whole register, and "w" for its lower half. */
static int read_register(const char **at, const char *width)
{
	const char *start = *at;
	int64_t number;

	if (skip(at, "sp"))
		return REGISTER_SP;
	if (skip(at, width) && isdigit((unsigned char)**at) && read_number(at, &number) &&
	    (uint64_t)number <= REGISTER_LINK)
		return (int)number;
	*at = start;
	return NO_REGISTER;
}

static bool read_displacement(const char **at, struct pg_operand *operand)
{
	const int index = read_register(at, "x");
	int64_t number = 0;

	if (index == NO_REGISTER) {
		const bool is_number = read_number(at, &number);

		operand->value = number;
		return is_number;
	}
	if (skip(at, ",") &&
	    !(skip(at, "lsl") && read_number(at, &number) && (uint64_t)number <= MAX_INDEX_SHIFT))
		return false;
	operand->index = register_offset(index);
	operand->scale = 1U << number;
	return true;
}

static int parse_memory(const char *at, struct pg_operand *operand)
{
	const int base = read_register(&at, "x");

	if (base == NO_REGISTER || (skip(&at, ",") && !read_displacement(&at, operand)) ||
	    !skip(&at, "]") || *at)
		return -EINVAL;
	operand->source = PG_SOURCE_USER_MEMORY;
	operand->base = register_offset(base);
	return 0;
}

static int parse_constant(const char *at, struct pg_operand *operand)
{
	const unsigned int spare_bits = 64 - 8 * operand->size;
	int64_t number = 0;

	if (!(skip(&at, "xzr") || skip(&at, "wzr") || read_number(&at, &number)) || *at)
		return -EINVAL;

	const uint64_t raised = (uint64_t)number << spare_bits;

	operand->source = PG_SOURCE_CONSTANT;
	operand->value = operand->is_signed ? (int64_t)raised >> spare_bits
					    : (int64_t)(raised >> spare_bits);
	return 0;
}

int arch_parse_operand(const struct operand_scope *scope, const char *text,
		       struct pg_operand *operand)
{
	(void)scope;
	if (skip(&text, "["))
		return parse_memory(text, operand);

	const int number = read_register(&text, *text == 'w' ? "w" : "x");

	if (number == NO_REGISTER)
		return parse_constant(text, operand);
	operand->source = PG_SOURCE_CONTEXT;
	operand->base = register_offset(number);
	return *text ? -EINVAL : 0;
}
