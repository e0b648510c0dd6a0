/* Faults of the running kernel that cannot be found by trying, and so go by its version. */
#pragma once

#include <stdbool.h>
#include <sys/utsname.h>

#define KERNELS_SAFE_FOR_USER_READS "6.1.36, 6.3.10 or 6.4"

/*
 * Until "mm: Fix copy_from_user_nofault()", a BPF program that read user memory in an interrupt
 * could take vmap_area_lock, and so freeze a machine on which it had interrupted the holder.
 */
bool kernel_reads_user_memory_safely(const struct utsname *system);

/* PREEMPT_RT. Its later releases refuse BPF timers; in earlier ones, they sleep where nothing may.
 */
bool kernel_is_real_time(void);
