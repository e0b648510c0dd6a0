/*
 * Copies one thread's Python frames, a step at a time. BPF does it for the running thread, and the
 * loader for one that is asleep. Each defines the two functions that are only declared here.
 */
#pragma once

#include <stdbool.h>

#include "constants.h"
#include "runtime/runtime.h"

#ifdef __bpf__
#define VERIFIED_ONCE __noinline
#else
#define VERIFIED_ONCE static
#endif

#define PYTHON_MAX_STEPS 1024
/* The first so many pthread keys are tried, where glibc keeps them and then where musl does. */
#define PYTHON_KEYS 32
#ifdef MUSL_KEY_VALUES
#define PYTHON_KEY_TRIES (2 * PYTHON_KEYS)
#else
#define PYTHON_KEY_TRIES PYTHON_KEYS
#endif
/* Past this, the rest of the copy is left to frames. */
#define PYTHON_DESCRIBED_BYTES 16384
#define PYTHON_FRAME_BYTES 80
#define PYTHON_CODE_BYTES 200
#define PYTHON_HEADER_BYTES (PYTHON_STRING_STATE + 1)
#define PYTHON_LIKELY_BYTES 128
#define PYTHON_NEARBY_BYTES 512
#define PYTHON_STAMPED_TEXT 256
#define PYTHON_STAMPED_TABLE 64
#define PYTHON_OWNED_BY_EVALUATOR 3 /* and above */
#define PYTHON_REFERENCE_TAGS 3

/* Where an object's characters or bytes are. */
struct python_content {
	__u64 address;
	__u64 size;
	__u64 width;
};

/* Its buffers are large enough for any offset of one byte, which spares the verifier's checks. */
struct python_walk {
	struct pg_runtime_copy copy;
	struct pg_python python;
	__u64 thread; /* what pthread_self() gives */
	__u64 salt;

	__u64 frame; /* the next */
	__u64 cframe;
	__u64 nearby_start; /* most frames lie just above their callers', and are read together */
	__u64 nearby_size;
	__u64 nearby_words[PYTHON_NEARBY_BYTES / 8 + 33];

	/* The last that were read: neighbouring frames often share them. */
	__u64 code;
	__u64 code_words[33];
	__u32 stamp;
	__u64 file;
	__u64 file_hash;

	struct python_content content;
	__u64 words[32 + PYTHON_STAMPED_TEXT / 8 + 1];
};

static inline bool python_read(struct python_walk *walk, void *out, __u32 size, __u64 address);
/* Where it is noted that the code object with this KEY has been described; or NULL. */
static inline __u64 *python_note_of(__u64 key);

#define PYTHON_FIELD(type, words, offset) (*(type *)((__u8 *)(words) + (offset)))
#define PYTHON_WORD(words, offset) ((words)[(offset) / 8])

static __always_inline __u64 python_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* 0 if it cannot be read. */
static __always_inline __u64 python_word_at(struct python_walk *walk, __u64 address)
{
	return python_read(walk, walk->words, sizeof(__u64), address) ? walk->words[0] : 0;
}

static __always_inline bool python_is_static(const struct python_walk *walk, __u64 object)
{
	return object >= walk->python.file_start && object < walk->python.file_end;
}

/* Fills WALK's content from its words, which hold the start of the str or bytes at OBJECT. */
static __always_inline bool python_locate(struct python_walk *walk, __u64 object, bool is_text)
{
	const __u64 length = PYTHON_WORD(walk->words, PYTHON_OBJECT_LENGTH);
	const __u64 state = PYTHON_WORD(walk->words, PYTHON_STRING_STATE);
	const __u64 width = state >> 2 & 7, is_compact = state >> 5 & 1, is_ascii = state >> 6 & 1;

	if (length >> 28)
		return false;
	if (!is_text) {
		walk->content = (struct python_content){object + PYTHON_BYTES_CONTENT, length, 1};
		return true;
	}
	object += is_ascii ? walk->python.layout.ascii_text : walk->python.layout.wide_text;
	walk->content = (struct python_content){object, length * width, width};
	return is_compact && (width == 1 || width == 2 || width == 4);
}

/* Of the start of its content. Never 0, unless that cannot be read. */
VERIFIED_ONCE __u64 pg_python_hash(struct python_walk *walk, __u64 object, __u32 is_text)
{
	if (!walk)
		return 0;

	/* It is the number of reads that costs, so one takes the header and what is likely after
	 * it. */
	const bool has_more = python_read(walk, walk->words, PYTHON_LIKELY_BYTES, object);

	if ((!has_more && !python_read(walk, walk->words, PYTHON_HEADER_BYTES, object)) ||
	    !python_locate(walk, object, is_text))
		return 0;

	const __u64 limit = is_text ? PYTHON_STAMPED_TEXT : PYTHON_STAMPED_TABLE;
	__u64 hash = walk->content.size;
	/* The allocator rounds sizes up, and nothing writes to the padding. */
	const __u64 count = ((hash < limit ? hash : limit) + 7) / 8;
	__u64 first = (__u8)(walk->content.address - object) / 8;

	if (!has_more || first + count > PYTHON_LIKELY_BYTES / 8) {
		first = 0;
		if (!python_read(walk, walk->words, count * 8, walk->content.address))
			return 0;
	}
	/* The verifier of 6.12 loses its bounds in the test of the sum. */
	__asm__ volatile("" : "+r"(first));
	first = (__u8)(first * 8) / 8;
	for (__u64 i = 0; i < count; i++)
		hash = python_mix(hash, walk->words[first + i]);
	return hash | 1;
}

/*
 * Makes CODE the walk's last code object. A new one often gets the address of one that was freed,
 * and so do its strings. From 3.12 it has a serial number; before that, only its content differs.
 */
VERIFIED_ONCE int pg_python_read_code(struct python_walk *walk, __u64 code)
{
	if (!walk || !python_read(walk, walk->code_words, PYTHON_CODE_BYTES, code) ||
	    PYTHON_WORD(walk->code_words, PYTHON_OBJECT_TYPE) != walk->python.code_type)
		return false;

	const struct pg_python_layout *layout = &walk->python.layout;
	const __u64 *words = walk->code_words;
	const __u64 name = PYTHON_WORD(words, PYTHON_CODE_NAME);
	const __u64 file = PYTHON_WORD(words, PYTHON_CODE_FILE);
	__u64 hash =
		layout->code_version ? PYTHON_FIELD(__u32, words, layout->code_version & ~3U) : 0;

	if (!hash && !python_is_static(walk, code)) {
		if (file != walk->file)
			walk->file_hash = pg_python_hash(walk, file, true);
		walk->file = file;
		hash = python_mix(walk->file_hash, PYTHON_WORD(words, PYTHON_OBJECT_LENGTH));
		hash = python_mix(hash, pg_python_hash(walk, name, true));
		hash = python_mix(
			hash,
			pg_python_hash(walk, PYTHON_WORD(words, PYTHON_CODE_LINE_TABLE), false));
	}
	hash = python_mix(hash, PYTHON_FIELD(__u32, words, layout->code_first_line & ~3U));
	walk->code = code;
	walk->stamp = python_mix(python_mix(hash, name), file);
	return true;
}

/* Keeps room for an ending. */
static __always_inline bool python_has_room(const struct python_walk *walk)
{
	return walk->copy.size <= PG_RUNTIME_COPY_BYTES - 3 * sizeof(struct pg_python_entry);
}

VERIFIED_ONCE int pg_python_add(struct python_walk *walk, __u32 kind, __u64 address,
				__u32 instruction)
{
	const __u64 at = walk ? walk->copy.size : PG_RUNTIME_COPY_BYTES;

	if (at > PG_RUNTIME_COPY_BYTES - sizeof(struct pg_python_entry))
		return false;
	PYTHON_FIELD(struct pg_python_entry, walk->copy.bytes, at) =
		(struct pg_python_entry){address, walk->stamp, kind, instruction};
	walk->copy.size = at + sizeof(struct pg_python_entry);
	return true;
}

/* Adds the start of OBJECT's content. Returns how many bytes, or -1. */
VERIFIED_ONCE int pg_python_add_piece(struct python_walk *walk, __u64 object, __u32 is_text)
{
	if (!walk || !python_read(walk, walk->words, PYTHON_HEADER_BYTES, object) ||
	    !python_locate(walk, object, is_text))
		return -1;

	const __u64 at = walk->copy.size;
	__u64 size = walk->content.size;

	if (is_text && size > PG_PYTHON_TEXT_BYTES)
		size = PG_PYTHON_TEXT_BYTES;
	if (size > PG_PYTHON_TABLE_BYTES)
		size = PG_PYTHON_TABLE_BYTES;
	if (at > PG_RUNTIME_COPY_BYTES - PG_PYTHON_TABLE_BYTES ||
	    !python_read(walk, walk->copy.bytes + at, size, walk->content.address))
		return -1;
	walk->copy.size = at + (size + 7) / 8 * 8;
	return (int)size;
}

/* Adds the names and the line table of the walk's last code object, whole or not at all. */
VERIFIED_ONCE int pg_python_describe(struct python_walk *walk)
{
	const __u64 at = walk ? walk->copy.size : PG_RUNTIME_COPY_BYTES;

	if (at > PYTHON_DESCRIBED_BYTES)
		return false;

	const __u64 *words = walk->code_words;
	struct pg_python_code *code = &PYTHON_FIELD(struct pg_python_code, walk->copy.bytes,
						    at + sizeof(struct pg_python_entry));

	pg_python_add(walk, PG_PYTHON_CODE, walk->code, 0);
	walk->copy.size += sizeof(*code);

	const int name = pg_python_add_piece(walk, PYTHON_WORD(words, PYTHON_CODE_NAME), true);

	code->widths[PG_PYTHON_NAME] = walk->content.width;

	const int file = pg_python_add_piece(walk, PYTHON_WORD(words, PYTHON_CODE_FILE), true);

	code->widths[PG_PYTHON_FILE] = walk->content.width;

	const int table =
		pg_python_add_piece(walk, PYTHON_WORD(words, PYTHON_CODE_LINE_TABLE), false);

	code->sizes[PG_PYTHON_NAME] = name;
	code->sizes[PG_PYTHON_FILE] = file;
	code->sizes[PG_PYTHON_TABLE] = table;
	code->table_address = walk->content.address;
	code->table_size = walk->content.size;
	code->first_line = PYTHON_FIELD(__s32, words, walk->python.layout.code_first_line & ~3U);
	if ((name | file | table) >= 0)
		return true;
	walk->copy.size = at;
	return false;
}

static __always_inline bool python_add_frame(struct python_walk *walk, const __u64 *frame)
{
	const struct pg_python_layout *layout = &walk->python.layout;
	const __u64 code = PYTHON_WORD(frame, layout->frame_code) & ~(__u64)PYTHON_REFERENCE_TAGS;

	if (code != walk->code && !pg_python_read_code(walk, code))
		return false;

	const __u64 *words = walk->code_words;
	/* Until 3.13, a frame that has not begun points to just before its code. */
	const __u64 next = (PYTHON_WORD(frame, PYTHON_FRAME_INSTRUCTION) + 2 - code -
			    layout->code_instructions) /
			   2;

	if (!code || next > PYTHON_WORD(words, PYTHON_OBJECT_LENGTH) + 1)
		return false;
	/* As in a traceback, a frame shows once it has been set up. Some of Python's own never do.
	 */
	if (next <= PYTHON_FIELD(__u32, words, layout->code_first_traceable & ~3U))
		return true;

	const __u64 key = python_mix(python_mix(walk->salt, code), walk->stamp);
	__u64 *note = python_note_of(key);

	if (note && *note != key && pg_python_describe(walk))
		*note = key;
	return pg_python_add(walk, PG_PYTHON_FRAME, code, next - 1);
}

/* In 3.11. The two lists disagree while an evaluator is setting itself up. */
static __always_inline bool python_leave_cframe(struct python_walk *walk)
{
	const struct pg_python_layout *layout = &walk->python.layout;
	const __u64 inner = walk->cframe;

	walk->cframe = python_word_at(walk, inner + layout->outer_cframe);
	return walk->cframe &&
	       python_word_at(walk, walk->cframe + layout->current_frame) == walk->frame &&
	       pg_python_add(walk, PG_PYTHON_EVALUATOR, inner, 0);
}

static __always_inline __u64 python_thread_at(struct python_walk *walk, __u64 thread_pointer)
{
#ifdef GLIBC_THREAD_LEAST_BYTES
	for (__u64 size = GLIBC_THREAD_LEAST_BYTES;
	     thread_pointer && size <= GLIBC_THREAD_MOST_BYTES; size += GLIBC_THREAD_ALIGNMENT) {
		const __u64 thread = thread_pointer - size;

		if (python_word_at(walk, thread + GLIBC_KEYS_POINTER) == thread + GLIBC_KEYS)
			return thread;
	}
#endif
	(void)walk;
	return thread_pointer;
}

static __always_inline __u64 python_key_slot(struct python_walk *walk, __u64 try)
{
#ifdef MUSL_KEY_VALUES
	if (try >= PYTHON_KEYS)
		return python_word_at(walk, walk->thread + MUSL_KEY_VALUES) +
		       (try - PYTHON_KEYS) * sizeof(__u64);
#endif
	return walk->thread + GLIBC_KEY_VALUES + try * GLIBC_KEY_BYTES;
}

static __always_inline void python_begin(struct python_walk *walk, const struct pg_python *python,
					 __u64 thread_pointer)
{
	walk->python = *python;
	walk->thread = python_thread_at(walk, thread_pointer);
	walk->copy.size = 0;
	walk->frame = 0;
	walk->nearby_size = 0;
	walk->code = 0;
	walk->file = 0;
}

/*
 * Returns true once it has the thread's innermost frame. The thread's state is the value of some
 * pthread key, even while it waits without the GIL, and is known by naming the thread in turn.
 */
VERIFIED_ONCE int pg_python_try_key(struct python_walk *walk, __u64 try)
{
	if (!walk)
		return false;

	const struct pg_python_layout *layout = &walk->python.layout;
	const __u64 thread = walk->thread;
	const __u64 slot = python_key_slot(walk, try);
	const __u64 state = slot < PAGE_BYTES ? 0 : python_word_at(walk, slot);

	if (state < PAGE_BYTES || python_word_at(walk, state + layout->state_thread_id) != thread)
		return false;
	walk->cframe =
		layout->state_cframe ? python_word_at(walk, state + layout->state_cframe) : state;
	walk->frame = python_word_at(walk, walk->cframe + layout->current_frame);
	return walk->frame != 0;
}

/* The words of the frame at ADDRESS, or NULL. */
static __always_inline const __u64 *python_read_frame(struct python_walk *walk, __u64 address)
{
	const __u64 end = address + PYTHON_FRAME_BYTES;

	if (address < walk->nearby_start || end > walk->nearby_start + walk->nearby_size) {
		const bool is_on_one_page = address % PAGE_BYTES >= PYTHON_NEARBY_BYTES;

		walk->nearby_size = is_on_one_page ? PYTHON_NEARBY_BYTES : PYTHON_FRAME_BYTES;
		walk->nearby_start = end - walk->nearby_size;
		if (!python_read(walk, walk->nearby_words,
				 is_on_one_page ? PYTHON_NEARBY_BYTES : PYTHON_FRAME_BYTES,
				 walk->nearby_start))
			return NULL;
	}
	return walk->nearby_words + (address - walk->nearby_start) % PYTHON_NEARBY_BYTES / 8;
}

/* Copies the next frame. Returns false when the walk is over. */
static __always_inline bool python_step(struct python_walk *walk, __u32 step)
{
	const struct pg_python_layout *layout = &walk->python.layout;
	const __u64 address = walk->frame;

	if (!address || step + 1 >= PYTHON_MAX_STEPS || !python_has_room(walk)) {
		pg_python_add(walk, address ? PG_PYTHON_FULL : PG_PYTHON_ROOT, 0, 0);
		return false;
	}

	const __u64 *frame = python_read_frame(walk, address);

	if (!frame)
		return false;
	walk->frame = PYTHON_WORD(frame, layout->frame_previous);

	const __u8 mark = PYTHON_FIELD(__u8, frame, layout->frame_mark);

	if (!layout->outer_cframe && mark >= PYTHON_OWNED_BY_EVALUATOR)
		return pg_python_add(walk, PG_PYTHON_EVALUATOR, address, 0);
	return python_add_frame(walk, frame) &&
	       (!layout->outer_cframe || !mark || python_leave_cframe(walk));
}
