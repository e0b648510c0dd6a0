/* Where CPython keeps things, and the form in which a thread's frames are copied. */
#pragma once

#include <linux/types.h>

/* A code object is described again in each period of 2^33 ns, or 8.6 s, in which it is seen. */
#define PG_PYTHON_PERIOD_BITS 33
#define PG_PYTHON_TEXT_BYTES 1024
#define PG_PYTHON_TABLE_BYTES 4096

/* Offsets that differ between versions. */
struct pg_python_layout {
	__u8 state_thread_id;
	__u8 state_cframe;  /* 0 from 3.13, which has no _PyCFrame */
	__u8 current_frame; /* in the _PyCFrame, or else in the thread's state */
	__u8 outer_cframe;  /* only in 3.11, where the evaluator has no frame of its own */

	__u8 frame_code;
	__u8 frame_previous;
	__u8 frame_mark; /* is_entry in 3.11, and else the owner */

	__u8 code_first_line;
	__u8 code_version; /* 0 in 3.11 */
	__u8 code_first_traceable;
	__u8 code_instructions;

	__u8 ascii_text;
	__u8 wide_text;
};

/* And those that do not. */
enum {
	PYTHON_OBJECT_TYPE = 8,
	PYTHON_OBJECT_LENGTH = 16,
	PYTHON_STRING_STATE = 32,
	PYTHON_BYTES_CONTENT = 32,
	PYTHON_FRAME_INSTRUCTION = 56,
	PYTHON_CODE_FILE = 112,
	PYTHON_CODE_NAME = 128,
	PYTHON_CODE_LINE_TABLE = 136,
};

struct pg_python {
	__u64 code_type; /* the address of PyCode_Type */
	/* The interpreter's own file. Objects in it are never freed. */
	__u64 file_start;
	__u64 file_end;
	struct pg_python_layout layout;
};

/* A copy is a list of entries, innermost first. It has no ending if the walk met nonsense. */
enum pg_python_entry_kind {
	PG_PYTHON_FRAME,
	PG_PYTHON_CODE,	     /* a struct pg_python_code follows */
	PG_PYTHON_EVALUATOR, /* it runs the frames since the last one; ADDRESS is in its C frame */
	PG_PYTHON_ROOT,	     /* an ending: there are no more frames */
	PG_PYTHON_FULL,	     /* an ending: there is no more room */
};

struct pg_python_entry {
	__u64 address; /* of the code object */
	__u32 stamp;   /* tells that from others that have had the address */
	__u32 kind : 8;
	__u32 instruction : 24; /* in code units */
};

enum pg_python_piece {
	PG_PYTHON_NAME,
	PG_PYTHON_FILE,
	PG_PYTHON_TABLE,
	PG_PYTHON_PIECES,
};

/* Its pieces follow, each padded to whole words. */
struct pg_python_code {
	__u64 table_address; /* with the next, for a table that is longer than its piece */
	__u32 table_size;
	__s32 first_line;
	__u16 sizes[PG_PYTHON_PIECES];
	__u8 widths[PG_PYTHON_TABLE]; /* of a character, in bytes */
};
