#include "attach/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <pthread.h>

#include "attach/kernel_types.h"
#include "attach/libbpf_log.h"
#include "attach/uprobe_multi.h"
#include "pg_features.skel.h"

static int load_empty(enum bpf_prog_type type, struct bpf_prog_load_opts *options)
{
	static const struct bpf_insn return_zero[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
		{.code = BPF_JMP | BPF_EXIT},
	};

	return bpf_prog_load(type, "pg_empty", "Dual BSD/GPL", return_zero, ARRAY_SIZE(return_zero),
			     options);
}

int load_empty_program(enum bpf_prog_type type, bool for_uprobe_multi)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options,
		    .expected_attach_type = for_uprobe_multi ? ATTACH_UPROBE_MULTI : 0);

	return load_empty(type, &options);
}

/* securityfs would tell, but few containers have it. Under lockdown this helper is unknown. */
int require_no_lockdown(struct error *error)
{
	static const struct bpf_insn read_nothing[] = {
		{.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
		{.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2},
		{.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_3},
		{.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
		{.code = BPF_JMP | BPF_EXIT},
	};
	auto_close int reading = bpf_prog_load(BPF_PROG_TYPE_KPROBE, "pg_reading", "Dual BSD/GPL",
					       read_nothing, ARRAY_SIZE(read_nothing), NULL);
	auto_close int empty =
		reading == -EINVAL ? load_empty_program(BPF_PROG_TYPE_KPROBE, false) : -1;

	if (empty < 0)
		return 0;
	return error_set(
		error, -EPERM,
		"the kernel is under lockdown for confidentiality, which forbids tracing "
		"even to root; boot it with lockdown=integrity, under which perfgate works");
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

static struct socket_features found_for_sockets;

static bool has_tracepoint(const char *name)
{
	return kernel_type_id("btf_trace_", name, BTF_KIND_TYPEDEF) > 0;
}

static void find_socket_features(void)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FENTRY,
		    .attach_btf_id = kernel_type_id("", "unix_release", BTF_KIND_FUNC));
	auto_close int program = load_empty(BPF_PROG_TYPE_TRACING, &options);
	auto_close int link = program < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program);

	found_for_sockets = (struct socket_features){
		.tracepoints =
			has_tracepoint("sock_recv_length") && has_tracepoint("sk_data_ready"),
		.io_uring = has_tracepoint("io_uring_submit_req"),
		.io_uring_completions = has_tracepoint("io_uring_complete"),
		.trampolines = link >= 0,
	};
}

const struct socket_features *socket_features(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_socket_features);
	return &found_for_sockets;
}
