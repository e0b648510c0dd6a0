#include "symbol/runtime/python/walk.h"

#include "runtime/python_walk.h"

struct python_reader {
	struct python_walk walk;
	const struct runtime *runtime;
	const struct pg_python *python;
};

static inline bool python_read(struct python_walk *walk, void *out, __u32 size, __u64 address)
{
	return runtime_read(container_of(walk, struct python_reader, walk)->runtime, address, out,
			    size);
}

static inline __u64 *python_note_of(__u64 key)
{
	(void)key;
	return NULL;
}

struct python_reader *python_reader_new(const struct runtime *runtime,
					const struct pg_python *python)
{
	struct python_reader *reader = xcalloc(1, sizeof(*reader));

	reader->runtime = runtime;
	reader->python = python;
	return reader;
}

struct python_copy python_read_thread(struct python_reader *reader, uint64_t thread_pointer)
{
	struct python_walk *walk = &reader->walk;

	python_begin(walk, reader->python, thread_pointer);
	for (unsigned int try = 0; try < PYTHON_KEY_TRIES && !pg_python_try_key(walk, try);)
		try++;
	if (walk->frame)
		for (unsigned int step = 0; python_step(walk, step);)
			step++;
	return (struct python_copy){walk->copy.bytes, walk->copy.size};
}

struct python_copy python_read_code(struct python_reader *reader, uint64_t address)
{
	struct python_walk *walk = &reader->walk;

	python_begin(walk, reader->python, 0);
	if (pg_python_read_code(walk, address))
		pg_python_describe(walk);
	return (struct python_copy){walk->copy.bytes, walk->copy.size};
}
