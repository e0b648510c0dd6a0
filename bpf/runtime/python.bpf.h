/* Copies the running thread's Python frames, and describes the code objects that are new. */
#pragma once

#include "maps.bpf.h"
#include "runtime/python_walk.h"

#define PYTHON_NOTES 8192

struct python_notes {
	__u64 keys[PYTHON_NOTES];
};

DEFINE_MAP(pg_python_notes, ARRAY, __u32, struct python_notes, 1, 0);

static __always_inline bool python_read(struct python_walk *walk, void *out, __u32 size,
					__u64 address)
{
	return !bpf_probe_read_user(out, size, (void *)address);
}

static __always_inline __u64 *python_note_of(__u64 key)
{
	struct python_notes *notes = LOOKUP(pg_python_notes, 0);

	return notes ? &notes->keys[key % PYTHON_NOTES] : NULL;
}

/* A callback must return 0 or 1. The compiler knows that of a global function; the verifier does
 * not. */
static __always_inline long stop_if(long is_done)
{
	barrier_var(is_done);
	return is_done & 1;
}

static long try_python_key(__u32 try, struct python_walk **walk)
{
	return stop_if(pg_python_try_key(*walk, try) != 0);
}

static long take_python_step(__u32 step, struct python_walk **walk)
{
	return stop_if(!python_step(*walk, step));
}

/* What was described under another SALT is described again. */
static __always_inline void python_copy(struct python_walk *walk, const struct pg_python *python,
					__u64 thread_pointer, __u64 salt)
{
	python_begin(walk, python, thread_pointer);
	walk->salt = python_mix(python_mix(0, salt), bpf_ktime_get_ns() >> PG_PYTHON_PERIOD_BITS);
	bpf_loop(PYTHON_KEY_TRIES, try_python_key, &walk, 0);
	if (walk->frame)
		bpf_loop(PYTHON_MAX_STEPS, take_python_step, &walk, 0);
}
