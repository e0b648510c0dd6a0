/* The syntax of probes and spans, and the triggers that they stand for. */
#pragma once

#include "rule/condition.h"

#define REQUEST_SPAN "request"

enum probe_kind {
	PROBE_TRACEPOINT,
	PROBE_SYSCALL_ENTRY, /* the halves of syscall:, whose tracepoints may have another name */
	PROBE_SYSCALL_EXIT,
	PROBE_USDT,
	PROBE_UPROBE,
	PROBE_URETPROBE,
	PROBE_KPROBE,
	PROBE_KRETPROBE,
	PROBE_PAUSE, /* stands for one that depends on the target's runtime */
	PROBE_REQUEST,
};

struct probe_spec {
	enum probe_kind kind;
	char *binary; /* or NULL */
	char *group;  /* a tracepoint's category or a USDT provider, else NULL */
	char *name;
	struct condition *condition; /* or NULL */
	bool is_optional;	     /* a part of a preset that some kernels lack */
};

/* How opens and closes pair up. */
enum rule_shape {
	SHAPE_PAIR,	/* --on and --off, and the presets */
	SHAPE_FIXED,	/* --on and --for */
	SHAPE_SYSCALL,	/* syscall: and loop: pairs whose lone closes are no strays */
	SHAPE_FUNCTION, /* func:, nested by stack pointer */
	SHAPE_KERNEL,	/* kernel:, nested by stack pointer */
	SHAPE_REQUEST,	/* one trigger, whose hooks both open and close */
	SHAPE_BPF,
	SHAPE_MANUAL,
};

enum trigger_role {
	TRIGGER_OPEN,
	TRIGGER_CLOSE,
};

/* A span or a preset is expanded into its triggers. */
struct trigger {
	enum trigger_role role;
	char *text; /* for messages */
	struct probe_spec *probe;
};

struct trigger_list {
	VEC(struct trigger);
};

#define GC_SPAN "gc"

struct preset {
	const char *name;
	const char *help;
	const char *category; /* NULL for loop and gc, which are not such pairs */
	const char *stems[2]; /* STEM_begin opens, and STEM_end closes */
};

/* NULL past the last. */
const struct preset *preset_at(size_t index);

int triggers_add_probe(struct trigger_list *triggers, enum trigger_role role, const char *text,
		       struct error *error);
/* Also tells how its triggers pair up, and sets *NEST if they do so by depth. */
int triggers_add_span(struct trigger_list *triggers, const char *text, enum rule_shape *shape,
		      bool *nest, struct error *error);
void triggers_free(struct trigger_list *triggers);
/* Whether it fires inside the kernel, where values do not belong to the current process. */
bool probe_is_kernels_own(const struct probe_spec *probe);
/* The last colon that separates: neither half of "::", nor inside a tag such as [abi:cxx11]. */
char *probe_last_separator(char *text);
