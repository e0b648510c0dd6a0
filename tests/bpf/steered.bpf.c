/*
 * getppid() opens the gate and getsid() closes it, for processes named "script" or "steered". The
 * build chooses: -DTHREAD for the thread's window, else -DCPU=expression for a switch.
 */
#include <asm/unistd.h>
#include <perfgate/gate.bpf.h>

#ifndef OPENING
#define OPENING "tp/syscalls/sys_enter_getppid"
#endif
#ifdef RAW
#define VERDICT 0
#else
#define VERDICT 1
#endif
#ifndef CPU
#define CPU PERFGATE_ALL_CPUS
#endif

long last_status;

static __always_inline void steer(bool on)
{
	char comm[16];

	bpf_get_current_comm(comm, sizeof(comm));
	if (bpf_strncmp(comm, sizeof(comm), "script") && bpf_strncmp(comm, sizeof(comm), "steered"))
		return;
#if defined(THREAD)
	last_status = on ? perfgate_thread_open() : perfgate_thread_close();
#elif !defined(IDLE)
	last_status = perfgate_sample_control(CPU, on);
#endif
#ifdef UNSAFE
	last_status = *(volatile long *)last_status;
#endif
}

SEC(OPENING)
int opens(const __u64 *ctx)
{
#ifdef RAW
	if (ctx[1] != __NR_getppid)
		return 0;
#endif
	steer(true);
	return VERDICT;
}

SEC("tp/syscalls/sys_enter_getsid")
int closes(void *ctx)
{
	steer(false);
	return 1;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
