/* What the loader shares with the BPF programs of a rule with --before. */
#pragma once

#include "abi.h"

/* Epochs that lie this many apart share a count, which only keeps samples for longer. */
#define PG_BEFORE_EPOCHS 1024

struct pg_before {
	__u64 ticks;
	__u64 samples;
	__u64 lost_from; /* 0 unless samples were lost since the loader last looked */
	__u64 lost_until;
	/* The open windows, by the epoch in which each opened. */
	__u32 open[PG_BEFORE_EPOCHS] __attribute__((aligned(64)));
};
