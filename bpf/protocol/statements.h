/* The shapes of named prepared statements. Those least recently used are forgotten. */
#pragma once

#include "shape.h"

#define MAX_STATEMENTS 32768
#define MAX_STATEMENT_SHAPES 2048

/* Many connections prepare the same statements, so each text is kept once, by its hash. */
#ifdef __bpf__
DEFINE_MAP(pg_statements, LRU_HASH, __u64, __u64, MAX_STATEMENTS, 0);
DEFINE_MAP(pg_shapes, LRU_HASH, __u64, struct shape, MAX_STATEMENT_SHAPES, 0);

static const struct shape blank_shape;

/* Linux 6.1 lets no map be updated from a global function's argument. */
INLINE void remember_statement(__u64 name, const struct shape *shape)
{
	const __u64 hash = shape->hash;
	struct shape *kept = bpf_map_lookup_elem(&pg_shapes, &hash);

	if (!kept) {
		bpf_map_update_elem(&pg_shapes, &hash, &blank_shape, BPF_NOEXIST);
		kept = bpf_map_lookup_elem(&pg_shapes, &hash);
	}
	if (kept && !kept->hash) {
		kept->size = shape->size;
		for (__u32 at = 0; at < SHAPE_SIZE; at += 8)
			store_word(kept->text + at, load_word(shape->text + at));
		__sync_lock_test_and_set(&kept->hash, hash);
	}
	bpf_map_update_elem(&pg_statements, &name, &hash, BPF_ANY);
}

INLINE const struct shape *recall_statement(__u64 name)
{
	const __u64 *hash = bpf_map_lookup_elem(&pg_statements, &name);
	const struct shape *shape = hash ? bpf_map_lookup_elem(&pg_shapes, hash) : NULL;

	return shape && shape->hash ? shape : NULL;
}
#else
/* On the host, whoever feeds the parsers keeps them. */
static void remember_statement(__u64 name, const struct shape *shape);
static const struct shape *recall_statement(__u64 name);
#endif
