/*
 * Under --before, counts the open windows by when they opened, so that the loader keeps the samples
 * that they may yet need. It hears nothing else of a window until its verdict.
 */
#pragma once

#include "maps.bpf.h"

#include "before_state.h"

DEFINE_MAP(pg_before, ARRAY, __u32, struct pg_before, 1, BPF_F_MMAPABLE);

static __always_inline void epoch_count(__u64 start, __s32 windows)
{
	if (!config.before_epoch_bits)
		return;

	struct pg_before *before = LOOKUP(pg_before, 0);

	if (before)
		__sync_fetch_and_add(
			&before->open[(start >> config.before_epoch_bits) % PG_BEFORE_EPOCHS],
			windows);
}

static __always_inline void epoch_enter(__u64 start)
{
	epoch_count(start, 1);
}

/* Only once the window's record is in the ring. */
static __always_inline void epoch_leave(__u64 start)
{
	epoch_count(start, -1);
}
