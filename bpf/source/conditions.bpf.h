/*
 * Conditions and labels: an interpreter for the clauses that the loader compiled.
 * The functions are global, so that the verifier checks each once, not once per path.
 */
#pragma once

#include "labels.bpf.h"
#include "pattern.h"
#include "source/callers.bpf.h"
#include "source/values.bpf.h"

#define MATCH_CHUNK_SIZE 64
#define UNDECIDED 2

/* Stands for the clause of a trigger that has none. */
#define NO_CLAUSE 0xffffffffU

DEFINE_MAP(pg_clauses, HASH, __u32, struct pg_clause, PG_MAX_CLAUSES, BPF_F_NO_PREALLOC);

/* The triggers that fire at one hit. */
struct pg_firing {
	struct pg_position at;
	__u32 open_clause; /* or 0 */
	__u32 close_clause;
	union pg_action open; /* in a func: rule, also one that its condition rejected */
	union pg_action close;
	/* In a func: rule, what tells of frames that are gone before the open. */
	union pg_action after_frames;
};

static __always_inline void firing_add(struct pg_firing *firing, struct pg_cpu *cpu,
				       union pg_action action, __u32 clause)
{
	__sync_fetch_and_add(&cpu->matches[action.trigger], 1);
	if (action.opens) {
		firing->open_clause = clause;
		firing->open = action;
	} else if (config.nesting == PG_NEST_USER_FRAME && action.point >= PG_AT_RETURN_SITE) {
		firing->after_frames = action;
	} else {
		firing->close_clause = clause;
		firing->close = action;
	}
}

/* Returns 1, 0, or a negative errno. */
__noinline int pg_text_equals(const struct text_place *text, const struct pg_term *term)
{
	/* Longer than the term's text, so that a longer string cannot be cut into a match. */
	__u64 words[PG_TEXT_SIZE / 8 + 1] = {};
	__u64 difference = 0;

	if (!text || !term || copy_text(text, 0, (char *)words, sizeof(words)) < 0)
		return -EFAULT;
/* Unrolled, a later clang spills every word, and the stack is then too deep for Linux 6.1. */
#pragma clang loop unroll(disable)
	for (int i = 0; i < PG_TEXT_SIZE / 8; i++)
		difference |= words[i] ^ ((const __u64 *)term->text)[i];
	return term->compare == PG_EQUAL ? !difference : !!difference;
}

/* Takes the text from OFFSET on. Returns 1, 0, a negative errno, or UNDECIDED with a new *STATE. */
__noinline int pg_match_chunk(const struct text_place *text, const struct pg_term *term,
			      __u32 offset, __u64 *state)
{
	if (!config.has_patterns || !text || !term || !state)
		return -EINVAL;

	const struct pg_pattern *pattern =
		bpf_map_lookup_elem(&pg_patterns, &(__u64){term->number});
	char chunk[MATCH_CHUNK_SIZE + 1] = {};
	const long size = copy_text(text, offset, chunk, sizeof(chunk));

	if (!pattern || size < 0)
		return -EFAULT;

	__u64 now = offset ? *state : pattern->starts;

#pragma clang loop unroll(disable)
	for (int i = 0; i < MATCH_CHUNK_SIZE && chunk[i]; i++)
		now = pg_pattern_step(pattern, now, chunk[i]);
	*state = now;
	if (size <= MATCH_CHUNK_SIZE || !now || now & pattern->ends & pattern->stars)
		return !!(now & pattern->ends);
	return UNDECIDED;
}

static __always_inline int text_holds(__u64 context, const struct pg_term *term)
{
	struct text_place text;
	int verdict = UNDECIDED;
	__u64 state = 0;

	if (!find_text(context, &term->operand, &text))
		return -EFAULT;
	if (!config.has_patterns || term->compare != PG_MATCHES)
		return pg_text_equals(&text, term);
#pragma clang loop unroll(disable)
	for (__u32 at = 0; verdict == UNDECIDED && at < PG_MAX_MATCHED_BYTES;
	     at += MATCH_CHUNK_SIZE)
		verdict = pg_match_chunk(&text, term, at, &state);
	return verdict == UNDECIDED ? -EFAULT : verdict;
}

/* Returns 1, 0, or a negative errno when the value cannot be read. */
__noinline int pg_term_holds(__u64 context, const struct pg_term *term)
{
	__u64 left = 0;

	if (!term)
		return -EINVAL;
	if (is_text(&term->operand))
		return text_holds(context, term);
	if (pg_read_number(context, &term->operand, &left))
		return -EFAULT;
	if (term->compare == PG_ANY_BIT)
		return !!(left & term->number);

	/* Flipping the sign bit makes an unsigned comparison a signed one. */
	const __u64 sign = (__u64)term->operand.is_signed << 63;
	const __u64 right = term->number ^ sign;

	left ^= sign;
	switch (term->compare) {
	case PG_EQUAL:
		return left == right;
	case PG_NOT_EQUAL:
		return left != right;
	case PG_LESS:
		return left < right;
	case PG_LESS_EQUAL:
		return left <= right;
	case PG_GREATER:
		return left > right;
	default:
		return left >= right;
	}
}

struct evaluation {
	__u64 context;
	struct pg_clause *clause;
	struct pg_cpu *cpu;
	__u64 at;
};

static long evaluate_term(__u32 step, struct evaluation *evaluation)
{
	const __u64 at = evaluation->at;

	if (at >= PG_MAX_TERMS)
		return 1;

	const struct pg_term *term = &evaluation->clause->terms[at];
	const int holds = pg_term_holds(evaluation->context, term);

	if (holds < 0) {
		COUNT(evaluation->cpu, reads_failed);
		evaluation->at = PG_REJECT;
		return 1;
	}
	evaluation->at = holds ? term->if_true : term->if_false;
	return 0;
}

/* Adds the trigger of one clause to FIRING if it fires, and returns the key of the next. */
__noinline __u32 pg_evaluate(__u64 context, __u32 key, struct pg_firing *firing)
{
	struct pg_clause *clause = LOOKUP(pg_clauses, key);
	struct pg_cpu *cpu = this_cpu();

	if (!clause || !cpu || !firing)
		return 0;

	const union pg_action action = clause->action;

	if (config.probes_user_code && !pg_action_fires(&firing->at, action.cookie))
		return clause->next;
	if (config.has_conditions && clause->term_count) {
		/* Zero, but the verifier must not know it: it may check the callback only once. */
		struct evaluation evaluation = {context, clause, cpu, action.in_clauses};

		bpf_loop(PG_MAX_TERMS, evaluate_term, &evaluation, 0);
		if (evaluation.at != PG_ACCEPT) {
			__sync_fetch_and_add(&cpu->rejects[action.trigger], 1);
			if (config.nesting == PG_NEST_USER_FRAME && !firing->open_clause)
				firing->open = action;
			return clause->next;
		}
	}
	firing_add(firing, cpu, action, key);
	return clause->next;
}

static __always_inline __u64 hash_word(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

/* Reads a value into a label's fields, and hashes it. Returns a negative errno if it cannot. */
__noinline int pg_read_value(__u64 context, const struct pg_operand *operand,
			     struct pg_labelled_window *value)
{
	if (!operand || !value)
		return -EINVAL;
	if (!is_text(operand)) {
		if (pg_read_number(context, operand, &value->number))
			return -EFAULT;
		value->label_kind = operand->is_signed ? PG_LABEL_SIGNED : PG_LABEL_UNSIGNED;
		value->text_size = 0;
		value->hash = hash_word(shared.seed, value->number);
		return 0;
	}

	const long size = read_text(context, operand, 0, value->text, PG_LABEL_SIZE + 1);

	if (size <= 0 || size > PG_LABEL_SIZE + 1)
		return -EFAULT;
	value->label_kind = PG_LABEL_TEXT;
	value->text_size = size;

	__u64 hash = ~shared.seed;

	for (__u32 at = 0; at < PG_LABEL_SIZE; at += 8) {
		const __u64 word = *(const __u64 *)&value->text[at];
		const __u32 left = value->text_size - 1 - at;

		if (left < 8) {
			hash = hash_word(hash, word & ((1ULL << 8 * left) - 1));
			break;
		}
		hash = hash_word(hash, word);
	}
	value->hash = hash;
	return 0;
}

/* For a window that is about to open. Returns a negative errno when the label cannot be read. */
__noinline int pg_take_label(__u64 context, __u32 clause_key, struct pg_window *window)
{
	const struct pg_clause *clause = LOOKUP(pg_clauses, clause_key);

	if (!config.has_label || !window || !clause || clause->label.source == PG_SOURCE_NONE)
		return 0;

	struct pg_labelled_window *held = label_text_create(window->key);
	const int status = pg_read_value(context, &clause->label, held);

	if (!held || status)
		return -EFAULT;
	window->holds_label = 1;
	label_find(window, held->hash);
	return 0;
}
