#include "gate/features.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <pthread.h>
#include <string.h>

#include "attach/links.h"
#include "pg_features.skel.h"

static __thread char warnings[1024];

static int collect_warning(enum libbpf_print_level level, const char *format, va_list args)
{
	auto_free char *text = NULL;

	if (level != LIBBPF_WARN || vasprintf(&text, format, args) < 0) {
		text = NULL;
		return 0;
	}

	/* The verifier's verdict is at the end of its log. */
	const size_t length = strlen(text);
	const size_t used = strlen(warnings);
	const size_t most = sizeof(warnings) / 2;

	return snprintf(warnings + used, sizeof(warnings) - used, "%s",
			text + (length > most ? length - most : 0));
}

static void install_log(void)
{
	libbpf_set_print(collect_warning);
}

void libbpf_log_begin(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, install_log);
	warnings[0] = 0;
}

const char *libbpf_log(void)
{
	return warnings;
}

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

static struct features found;

static void find_features(void)
{
	auto_close int program = load_empty_program(BPF_PROG_TYPE_KPROBE, true);

	found.uprobe_multi = program >= 0 && uprobe_multi_works(program);
	libbpf_log_begin();

	struct pg_features_bpf *trial = pg_features_bpf__open_and_load();

	found.uprobe_timer = trial != NULL;
	pg_features_bpf__destroy(trial);
}

const struct features *kernel_features(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, find_features);
	return &found;
}
