#include "probe/pacer_path.h"

#include <fnmatch.h>
#include <string.h>

#include "arch/machine.h"
#include "base/memory.h"
#include "base/text.h"

// clang-format off
static const char *const pacer_tracepoints[] = {
	"timer:*", "timer_migration:*", "irq:*", "ipi:*", "csd:*", "lock:*",
	"preemptirq:*", "rcu:*", "nmi:*", "bpf_trace:*", "context_tracking:*", "osnoise:*",
	"power:cpu_idle*", "power:cpu_frequency", "power:pstate_sample", "hyperv:*", "xen:*",
	"exceptions:page_fault_kernel", "printk:*", "notifier:*", KERNEL_PACER_TRACEPOINTS, NULL,
};

static const char *const pacer_functions[] = {
	/* Timers and interrupts. */
	"*timer*", "*tick*", "*clockevent*", "*ktime*", "*clock_read*", "*sched_clock*",
	"*irq*", "*_ipi*", "*_IPI*", "*nmi*", "*smp_call*", "*csd*",
	"*call_function*", "*call_single*", "*interrupt*", "*llist*", "rb_*", "__rb_*",
	/* perf and BPF, with their stack walks and copies. */
	"*perf_*", "*bpf*", "*htab_*", "*array_map*", "*ring_buffer*", "*ringbuf*", "*trace*",
	"*kprobe*", "*uprobe*", "*unwind*", "*stack*", "*callchain*", "*nofault*",
	"*pmu*", "*cpu_clock*", "*task_clock*", "*kernel_text*", "*extable*", "*fixup_exception*",
	"memcpy*", "__memcpy*", "memset*", "__memset*", "*_nr_ns", "*_ctx_*", "ctx_*", "*event_sched*",
	/* Locks, and the scheduler's side of a wake-up. */
	"*spin_*", "*raw_*lock*", "*_lock_slowpath*", "lock_acquire*", "lock_release*", "*rcu*",
	"*preempt*", "*wake*", "*ttwu*", "*sched*", "*queue_task*", "*queue_entit*", "*_rq*", "rq_*",
	"*pick_*", "*update_curr*", "*update_load*", "*task_switch*", "*switch_*", "*_fair", "*_rt",
	"*activate_task", "*psi_*", "*idle*", "*ep_poll_callback", "*kill_fasync", "*cpuacct*",
	KERNEL_PACER_FUNCTIONS, "kvm_*", "pv*", "*printk*", NULL,
};
// clang-format on

bool tracepoint_is_on_pacer_path(const char *category, const char *name)
{
	auto_free char *full = xasprintf("%s:%s", category, name);

	/* Waking the loader goes through all of the scheduler but the life of a process. */
	if (!strcmp(category, "sched"))
		return fnmatch("sched_process_*", name, 0) != 0;
	return matches_any(pacer_tracepoints, full);
}

bool function_is_on_pacer_path(const char *name)
{
	return fnmatch("__*_sys_*", name, 0) != 0 && matches_any(pacer_functions, name);
}
