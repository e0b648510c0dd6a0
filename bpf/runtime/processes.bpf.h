/* Which runtime each process has. The loader adds them, and a child inherits its parent's. */
#pragma once

#include "fs.h"
#include "maps.bpf.h"
#include "runtime/runtime.h"

DEFINE_MAP(pg_runtimes, HASH, __u32, struct pg_runtime, 1, BPF_F_NO_PREALLOC);

/* NULL if it has none for which BPF does anything. */
static __always_inline const struct pg_runtime *runtime_of(__u32 pid)
{
	return LOOKUP(pg_runtimes, pid);
}

static __always_inline void runtime_inherit(__u32 child, __u32 parent)
{
	const struct pg_runtime *runtime = runtime_of(parent);

	if (runtime)
		bpf_map_update_elem(&pg_runtimes, &child, runtime, BPF_ANY);
}

static __always_inline void runtime_forget(__u32 pid)
{
	if (runtime_of(pid))
		bpf_map_delete_elem(&pg_runtimes, &pid);
}

/* The program's file is named as an interpreter is, which runs the user's code within moments. */
static __always_inline bool runtime_starts_quickly(struct task_struct *task)
{
	__u64 name = 0;

	bpf_probe_read_kernel(&name, sizeof("python") - 1,
			      BPF_CORE_READ(task, mm, exe_file, f_path.dentry, d_name.name));
	return name == *(const __u64 *)"python\0";
}
