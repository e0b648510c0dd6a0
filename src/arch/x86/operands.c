/* Operands in AT&T's syntax, as USDT notes have them. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "arch/registers.h"
#include "arch/x86/x86.h"

/* Reads "%NAME" at *AT. */
static int read_register(const char **at, unsigned int *size)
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

/* Reads a sum of numbers and at most one symbol, up to a '(' or the end. */
static int read_sum(const struct operand_scope *scope, const char **at, uint64_t *sum,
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
				return -EINVAL;
		} else if (!length || is_negative || *has_symbol ||
			   strcspn(start, "%@:") < length) {
			return -EINVAL;
		} else {
			auto_free char *name = xstrndup(start, length);
			const int err = scope->find_symbol(scope, name, &term);

			if (err)
				return err;
			*has_symbol = true;
		}
		*sum += is_negative ? -term : term;
	}
	return 0;
}

/* Reads "(BASE,INDEX,SCALE)", of which any part, or all, may be missing. */
static bool read_address(const char *at, int *base, struct pg_operand *operand)
{
	unsigned int size = 8;

	*base = NO_REGISTER;
	if (!*at++)
		return true;
	if (*at != ',' && ((*base = read_register(&at, &size)) == NO_REGISTER || size != 8))
		return false;
	if (*at == ',') {
		at++;

		int index = read_register(&at, &size);
		char *end = NULL;

		if (index == NO_REGISTER || size != 8)
			return false;
		operand->index = register_offset(index);
		operand->scale = *at == ',' ? strtoul(at + 1, &end, 10) : 1;
		at = end ?: at;
	}
	return !strcmp(at, ")");
}

static int parse_memory(const struct operand_scope *scope, const char *at,
			struct pg_operand *operand)
{
	uint64_t sum = 0;
	bool has_symbol = false;
	int base;
	const int err = read_sum(scope, &at, &sum, &has_symbol);

	if (err)
		return err;
	if (!read_address(at, &base, operand) || (base == IP && !has_symbol))
		return -EINVAL;
	/* Counted from the probe's own address, it is right wherever the file is loaded. */
	if (base == IP || base == NO_REGISTER) {
		base = IP;
		sum -= scope->address;
	}
	operand->source = PG_SOURCE_USER_MEMORY;
	operand->base = register_offset(base);
	operand->value = (int64_t)sum;
	return 0;
}

static int parse_constant(const struct operand_scope *scope, const char *at,
			  struct pg_operand *operand)
{
	unsigned int spare_bits = 64 - 8 * operand->size;
	uint64_t sum = 0;
	bool has_symbol = false;
	const int err = read_sum(scope, &at, &sum, &has_symbol);

	sum <<= spare_bits;
	operand->source = PG_SOURCE_CONSTANT;
	operand->value =
		operand->is_signed ? (int64_t)sum >> spare_bits : (int64_t)(sum >> spare_bits);
	return !err && *at ? -EINVAL : err;
}

int arch_parse_operand(const struct operand_scope *scope, const char *text,
		       struct pg_operand *operand)
{
	const char *at = text;

	if (*at == '$')
		return parse_constant(scope, at + 1, operand);
	if (*at != '%')
		return *at ? parse_memory(scope, at, operand) : -EINVAL;

	bool is_high = x86_is_high_byte(at + 1);
	unsigned int size;
	int which = read_register(&at, &size);

	if (which == NO_REGISTER || *at)
		return -EINVAL;
	operand->source = PG_SOURCE_CONTEXT;
	operand->base = register_offset(which) + is_high;
	return 0;
}
