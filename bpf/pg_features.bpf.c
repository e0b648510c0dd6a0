/* Programs that load only on kernels with a given feature. They are never attached. */
#include "kernel.h"

#include <bpf/bpf_helpers.h>

struct trial_timer {
	struct bpf_timer timer;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct trial_timer);
	__uint(max_entries, 1);
} pg_trial_timer SEC(".maps");

SEC("kprobe")
int pg_try_timer(void *ctx)
{
	const __u32 key = 0;
	struct trial_timer *trial = bpf_map_lookup_elem(&pg_trial_timer, &key);

	return trial ? (int)bpf_timer_start(&trial->timer, 0, 0) : 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
