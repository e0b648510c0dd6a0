/* Reading the numbers and texts that a probe offers, and those that they point at. */
#pragma once

#include "source/variables.bpf.h"

static __always_inline __u64 read_register(__u64 context, __u16 offset)
{
	__u64 value = 0;

	bpf_probe_read_kernel(&value, sizeof(value), (void *)(context + offset));
	return value;
}

/* A kernel function may be given a user's pointer, into the lower half of memory. */
static __always_inline bool is_users(enum pg_pointer pointer, __u64 address)
{
	return pointer == PG_POINTER_USER || (__s64)address > 0;
}

/* *VALUE is 0 before. */
static __always_inline long read_source(__u64 context, const struct pg_operand *operand, __u32 size,
					__u64 *value)
{
	__u64 address = context + operand->base;

	switch (operand->source) {
	case PG_SOURCE_CONSTANT:
		*value = operand->value;
		return 0;
	case PG_SOURCE_VARIABLE:
		*value = variable_address(operand->value);
		return *value ? 0 : -EFAULT;
	case PG_SOURCE_CONTEXT:
		break;
	case PG_SOURCE_CALL_REGISTER:
		address = address_of((void *)bpf_task_pt_regs(bpf_get_current_task_btf())) +
			  operand->base;
		break;
	default:
		address = read_register(context, operand->base) + operand->value +
			  read_register(context, operand->index) * operand->scale;
		if (operand->source == PG_SOURCE_USER_MEMORY)
			return bpf_probe_read_user(value, size, (void *)address);
	}
	return bpf_probe_read_kernel(value, size, (void *)address);
}

__noinline int pg_read_number(__u64 context, const struct pg_operand *operand, __u64 *number)
{
	if (!operand || !number)
		return -EINVAL;

	const __u32 size = ((operand->size - 1) & 7) + 1;
	const __u32 load_count = config.follows_pointers ? operand->load_count : 0;

	*number = 0;
	if (read_source(context, operand, load_count ? sizeof(*number) : size, number))
		return -EFAULT;
	for (__u32 i = 0; i < PG_MAX_LOADS && i < load_count; i++) {
		const __u64 address = *number + operand->offsets[i];
		const __u32 width = i + 1 < load_count ? sizeof(*number) : size;

		if (is_users(operand->loads_from, address)
			    ? bpf_probe_read_user(number, width, (void *)address)
			    : bpf_probe_read_kernel(number, width, (void *)address))
			return -EFAULT;
	}

	const __u32 unused_bits = 64 - 8 * size;
	const __u64 at_top = *number << unused_bits;

	*number =
		operand->is_signed ? (__u64)((__s64)at_top >> unused_bits) : at_top >> unused_bits;
	*number += operand->addend;
	return 0;
}

static __always_inline bool is_text(const struct pg_operand *operand)
{
	return operand->source >= PG_SOURCE_COMM || operand->pointer != PG_POINTER_NONE;
}

#define IN_USER_MEMORY 0
#define UNTIL_ITS_END 0xffffffffU

struct text_place {
	__u64 address;
	__u64 limit; /* of its size with a terminator, in kernel memory; or IN_USER_MEMORY */
};

static __always_inline bool find_text(__u64 context, const struct pg_operand *operand,
				      struct text_place *text)
{
	__u32 location = 0;

	text->address = context + operand->base;
	switch (operand->source) {
	case PG_SOURCE_COMM:
		text->address =
			bpf_get_current_task() + bpf_core_field_offset(struct task_struct, comm);
		text->limit = PG_COMM_SIZE;
		return true;
	case PG_SOURCE_CONTEXT_TEXT:
		text->limit = operand->value + 1;
		return true;
	case PG_SOURCE_DATA_LOC:
	case PG_SOURCE_REL_LOC:
		bpf_probe_read_kernel(&location, sizeof(location), (void *)text->address);
		text->address = operand->source == PG_SOURCE_REL_LOC
					? text->address + sizeof(location)
					: context;
		text->address += location & 0xffff;
		text->limit = (location >> 16) + 1;
		return true;
	default:
		if (pg_read_number(context, operand, &text->address))
			return false;
		text->limit =
			is_users(operand->pointer, text->address) ? IN_USER_MEMORY : UNTIL_ITS_END;
		return true;
	}
}

/*
 * Skips OFFSET bytes, which the text is known to have. Returns the size with the terminator, or a
 * negative errno.
 */
static __always_inline long copy_text(const struct text_place *text, __u32 offset, char *copy,
				      __u32 size)
{
	__u64 limit = text->limit - offset;

	if (text->limit == IN_USER_MEMORY)
		return bpf_probe_read_user_str(copy, size, (void *)(text->address + offset));
	limit = clamp_size(limit, size);
	return bpf_probe_read_kernel_str(copy, limit, (void *)(text->address + offset));
}

static __always_inline long read_text(__u64 context, const struct pg_operand *operand, __u32 offset,
				      char *copy, __u32 size)
{
	struct text_place text;

	return find_text(context, operand, &text) ? copy_text(&text, offset, copy, size) : -EFAULT;
}
