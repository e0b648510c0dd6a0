/* What the loader must know beside the samples of --before, to keep the right ones. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "before_state.h"

#define EPOCHS_IN_HISTORY 8
#define LEAST_EPOCH_BITS 26 /* 67 ms */

/* The size of an epoch for a --before of BEFORE_NS; 0 for 0. */
static inline unsigned int before_epoch_bits(uint64_t before_ns)
{
	unsigned int bits = LEAST_EPOCH_BITS;

	while (before_ns / EPOCHS_IN_HISTORY >> bits)
		bits++;
	return before_ns ? bits : 0;
}

/* When the windows that are open now have opened. An epoch is a time shifted right by `bits`. */
struct open_epochs {
	unsigned int bits;
	uint64_t words[PG_BEFORE_EPOCHS / 64];
};

static inline void epochs_add(struct open_epochs *open, uint64_t epoch)
{
	open->words[epoch % PG_BEFORE_EPOCHS / 64] |= 1ULL << epoch % 64;
}

/* It may also be true of an epoch that has no open window. */
static inline bool epochs_have(const struct open_epochs *open, uint64_t epoch)
{
	return open->words[epoch % PG_BEFORE_EPOCHS / 64] >> epoch % 64 & 1;
}
