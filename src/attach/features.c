#include "attach/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>

#include "attach/libbpf_log.h"
#include "attach/uprobe_multi.h"
#include "pg_features.skel.h"

int load_empty_program(enum bpf_prog_type type, bool for_uprobe_multi)
{
	static const struct bpf_insn return_zero[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
		{.code = BPF_JMP | BPF_EXIT},
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = for_uprobe_multi ? ATTACH_UPROBE_MULTI : 0);

	return bpf_prog_load(type, "pg_empty", "Dual BSD/GPL", return_zero, ARRAY_SIZE(return_zero),
			     &options);
}

static struct kernel_features found;

static void find_features(void)
{
	auto_close int program = load_empty_program(BPF_PROG_TYPE_KPROBE, true);

	found.uprobe_multi = program >= 0 && uprobe_multi_works(program);
	libbpf_log_begin();

	struct pg_features_bpf *trial = pg_features_bpf__open_and_load();

	found.uprobe_timer = trial != NULL;
	pg_features_bpf__destroy(trial);
}

const struct kernel_features *kernel_features(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_features);
	return &found;
}
