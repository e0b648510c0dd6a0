/* What a rule's programs tell the tracker, in the rings that all rules share. */
#pragma once

#include "abi.h"

/* A process has come into a rule's target. */
struct pg_arrival {
	__u32 rule;
	__u32 pid;
	__u32 parent; /* the member that forked it, or 0 if it came from outside */
};

/* The loader's to set. */
struct pg_tracking {
	__u32 rule;
	__u32 rings_bell; /* at each fork and exec in the target */
	__u64 cgroup_id;
};
