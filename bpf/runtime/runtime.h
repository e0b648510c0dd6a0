/* What the loader tells BPF of a process's runtime, and what BPF copies for it at each stack. */
#pragma once

#include "runtime/go.h"
#include "runtime/python.h"

#define PG_RUNTIME_COPY_BYTES 24576

enum pg_runtime_kind {
	PG_RUNTIME_NONE,
	PG_RUNTIME_PYTHON,
	PG_RUNTIME_GO,
};

struct pg_runtime {
	enum pg_runtime_kind kind;
	__u32 serial; /* tells it from an earlier program of the same pid */
	union {
		struct pg_python python;
		struct pg_go go;
	};
};

struct pg_runtime_copy {
	__u64 size;
	__u64 goroutine;
	__u8 front[3072]; /* room for the record that the bytes are sent after */
	__u8 bytes[PG_RUNTIME_COPY_BYTES];
	__u8 spare[3072]; /* the verifier cannot tell that a longer record starts earlier */
};
