/*
 * libperfgate: one switch, the enabler, that any number of your own perf sampling events follow.
 *
 * Functions return 0 or a negative errno. On failure they also fill ERROR, unless it is NULL.
 * All but perfgate_enabler_free() may be called from several threads at once.
 */
#ifndef PERFGATE_PERFGATE_H
#define PERFGATE_PERFGATE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PERFGATE_ALL_CPUS (-1)

struct bpf_object;
struct perfgate_enabler;

struct perfgate_error {
	char message[256];
};

/* Zero it, and set its size. Later versions add fields at the end, whose default is 0. */
struct perfgate_options {
	size_t size;
	/* Non-zero: while the enabler is closed, events still count. Only samples are dropped. */
	size_t keep_running;
};

/* Such as "0.1.0". */
const char *perfgate_version(void);

/* A new enabler is closed. OPTIONS may be NULL. It needs CAP_BPF and CAP_PERFMON. */
int perfgate_enabler_new(const struct perfgate_options *options, struct perfgate_enabler **enabler,
			 struct perfgate_error *error);

/* Closes it for good: its events are disabled, and never sample again. NULL is allowed. */
void perfgate_enabler_free(struct perfgate_enabler *enabler);

/*
 * Binds a sampling event, for the rest of its life. Open it disabled: from now on the enabler
 * enables and disables it. CPU is the one that it was opened for, or PERFGATE_ALL_CPUS.
 *
 * The descriptor stays yours. Close it whenever no call on this enabler is under way.
 *
 * -EOPNOTSUPP: an inherited, tracepoint, kprobe or uprobe event, which cannot be gated safely.
 * -EEXIST: it has an enabler or a BPF program already. -EBADF: it is no perf event.
 */
int perfgate_set_enabler(struct perfgate_enabler *enabler, int event_fd, int cpu,
			 struct perfgate_error *error);

/*
 * These turn the switch of one CPU, or the one for PERFGATE_ALL_CPUS, on and off. Each switch
 * counts depth, and saturates at 0 and at 1048575. A CPU is sampled while either is on.
 *
 * -EINVAL: there is no such CPU. After any other failure the switch has moved, but the kernel did
 * not start or stop an event.
 */
int perfgate_enabler_open(struct perfgate_enabler *enabler, int cpu, struct perfgate_error *error);
int perfgate_enabler_close(struct perfgate_enabler *enabler, int cpu, struct perfgate_error *error);

/* That one switch's depth, or -EINVAL. */
int perfgate_enabler_depth(const struct perfgate_enabler *enabler, int cpu);

/*
 * Lets OBJECT, which is built on gate.bpf.h and is open but not loaded, flip this enabler with
 * perfgate_sample_control(). BPF cannot start an event, so this implies keep_running.
 */
int perfgate_enabler_share(struct perfgate_enabler *enabler, struct bpf_object *object,
			   struct perfgate_error *error);

#ifdef __cplusplus
}
#endif

#endif
