#include "rule/automaton.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <wctype.h>

#include "base/map.h"

/* The block of the next bit, which *BIT is set to. */
static struct pg_pattern *next_block(struct automaton *automaton, uint64_t *bit)
{
	if (automaton->bits / PG_PATTERN_BITS == automaton->blocks.count)
		vec_push(&automaton->blocks, (struct pg_pattern){0});
	*bit = 1ULL << automaton->bits % PG_PATTERN_BITS;
	return &automaton->blocks.items[automaton->bits / PG_PATTERN_BITS];
}

static bool opens_name(const char *at)
{
	return at[0] == '[' && at[1] && strchr(":.=", at[1]);
}

/* Returns what follows the [:class:], [.c.] or [=c=] at AT, or NULL if it is malformed. */
static const char *skip_name(const char *at)
{
	const char *name = at + 2;
	const size_t length = at[1] == ':' ? strspn(name, "abcdefghijklmnopqrstuvwxyz") : !!*name;
	auto_free char *class = xstrndup(name, length);

	if (name[length] != at[1] || name[length + 1] != ']' || (at[1] == ':' && !wctype(class)))
		return NULL;
	return name + length + 2;
}

/* Sets *END to what follows the set that opens at AT, or to NULL if it is never closed. */
static const char *find_end_of_set(const char *at, const char **end)
{
	const char *first = at + 1 + (at[1] == '!' || at[1] == '^');

	for (at = first; *at && (*at != ']' || at == first);) {
		if (*at == '-' && (!at[1] || (at > first && opens_name(at + 1))))
			return "a range in [ ] must end in a character, as in [a-f]";
		if (!opens_name(at)) {
			at += *at == '\\' && at[1] ? 2 : 1;
			continue;
		}
		at = skip_name(at);
		if (!at)
			return "this is no class; write one as in [[:digit:]], or \\[ for a "
			       "bracket";
	}
	*end = *at ? at + 1 : NULL;
	return NULL;
}

/* The C library says what a set means, so that the two cannot differ. */
static void add_character(struct automaton *automaton, const char *character, int flags)
{
	uint64_t bit;
	struct pg_pattern *block = next_block(automaton, &bit);

	for (int byte = 1; byte <= UCHAR_MAX; byte++)
		if (!fnmatch(character, (const char[]){(char)byte, '\0'}, flags))
			block->takes[byte] |= bit;
	automaton->bits++;
}

const char *automaton_add(struct automaton *automaton, const char *pattern, bool is_path)
{
	uint64_t bit;
	struct pg_pattern *block = next_block(automaton, &bit);

	block->starts |= bit;
	for (const char *at = pattern, *end = NULL; *at; at = end) {
		const char *problem = *at == '[' ? find_end_of_set(at, &end) : NULL;

		if (problem)
			return problem;
		if (*at == '\\' && !at[1])
			return "a pattern cannot end in a lone \\; write \\\\ for a backslash";
		if (*at != '[' || !end || (is_path && memchr(at, '/', end - at)))
			end = at + (*at == '\\' ? 2 : 1);

		auto_free char *character = xstrndup(at, end - at);

		block = next_block(automaton, &bit);
		if (*at == '*')
			block->stars |= bit;
		else
			add_character(automaton, character, is_path ? FNM_PATHNAME : 0);
	}
	block = next_block(automaton, &bit);
	block->ends |= bit;
	automaton->bits++;
	return NULL;
}

void automaton_free(struct automaton *automaton)
{
	vec_free(&automaton->blocks);
}

uint64_t pattern_key(const char *pattern)
{
	return hash_text(0, pattern) | PG_MAX_PATTERN_BLOCKS;
}
