/*
 * Any bytes give events that fit the phases, and the same ones however they are cut; and as a
 * secret, they never change a shape. The input is turns, each ended by \xff: ">" and what is read,
 * "<" and what is sent, "}" or "{" and as many unseen bytes, or "." for a quiet period.
 */
#include <stdint.h>

#include "../support/conversation.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
	if (!holds)
		abort();
}

static __u32 checked_feed(struct protocol_state *state, struct protocol_scratch *scratch)
{
	bool is_open = protocol_in_window(state);
	const __u32 events = pg_protocol_feed(state, scratch);

	if (events & PROTOCOL_ENDED_EARLIER) {
		require(is_open);
		is_open = false;
	}
	if (events & PROTOCOL_BEGAN) {
		require(!is_open);
		is_open = true;
	}
	if (events & (PROTOCOL_SHAPED | PROTOCOL_ANSWERED | PROTOCOL_ENDED))
		require(is_open);
	if (events & PROTOCOL_SHAPED)
		require(scratch->shape.hash && scratch->shape.size < SHAPE_SIZE &&
			strlen(scratch->shape.text) == scratch->shape.size);
	if (state->phase != PROTOCOL_UNPAIRED)
		require(protocol_in_window(state) == (is_open && !(events & PROTOCOL_ENDED)));
	return events;
}

/* Returns a hash of the outcome, up to the turn that loses the framing: that goes by whole reads.
 */
static __u64 converse(const uint8_t *data, size_t size, struct cutting cutting)
{
	struct conversation conversation;
	const struct protocol_state *state = &conversation.state;
	bool is_framed = true;
	__u64 outcome = 0;

	conversation_start(&conversation);
	for (const uint8_t *end = data + size, *next; data < end; data = next + 1) {
		next = memchr(data + 1, 0xff, end - data - 1) ?: end;
		if (*data == '.' && state->phase == PROTOCOL_MAY_END)
			protocol_fell_quiet(&conversation.state);

		const bool is_first = state->kind == PROTOCOL_UNKNOWN;
		const __u32 events = conversation_feed(
			&conversation, checked_feed, *data == '<' || *data == '{',
			*data == '{' || *data == '}' ? NULL : data + 1, next - data - 1,
			is_first ? (struct cutting){0} : cutting);

		is_framed = is_framed && state->is_confirmed;
		if (is_framed)
			outcome = hash_add(outcome,
					   events << 24 | state->phase << 16 | state->status);
		if (is_framed && events & PROTOCOL_SHAPED)
			outcome = hash_add(outcome, conversation.scratch.shape.hash);
	}
	return outcome;
}

static void require_shape(const char *request, size_t size, size_t step, const char *shape)
{
	static const char STARTUP[] = "\0\0\0\x09\0\3\0\0";
	struct conversation conversation;

	conversation_start(&conversation);
	if (*request == 'Q')
		conversation_feed(&conversation, checked_feed, false, STARTUP, sizeof(STARTUP),
				  (struct cutting){0});
	require(conversation_feed(&conversation, checked_feed, false, request, size,
				  (struct cutting){step, step, false}) &
		PROTOCOL_SHAPED);

	const char *text = conversation.scratch.shape.text;
	const char *cut = strstr(text, "...");

	require(!(cut ? strncmp(text, shape, cut - text) : strcmp(text, shape)));
}

/* Each byte of SPECIAL is put after ESCAPE, or left out if there is none. */
static char *quote(const uint8_t *data, size_t size, const char *special, char escape)
{
	char *quoted = xcalloc(2 * size + 1, 1);
	char *to = quoted;

	for (const uint8_t *byte = data; byte < data + size; byte++) {
		const bool is_special = strchr(special, *byte);

		if (!*byte || (is_special && !escape))
			continue;
		if (is_special)
			*to++ = escape;
		*to++ = *byte;
	}
	return quoted;
}

static void plant_as_secret(const uint8_t *data, size_t size, size_t step)
{
	auto_free char *standard = quote(data, size, "'", '\'');
	auto_free char *escaped = quote(data, size, "'\\", '\\');
	auto_free char *untagged = quote(data, size, "t", 0);
	auto_free char *word = quote(data, size, " \r\n", 0);
	auto_free char *query = xasprintf("Q....SELECT $t$%s$t$, a --%s\n, E'%s', b, '%s', c, '%s'",
					  untagged, word, escaped, standard, standard);
	auto_free char *get = xasprintf("GET /a/0%s HTTP/1.1\r\n\r\n", word);
	auto_free char *ask = xasprintf("GET /a?%s HTTP/1.1\r\nA: %s\r\n\r\n", word, word);
	const size_t query_size = strlen(query) + 1;

	memcpy(query + 1, &(__u32){__builtin_bswap32(query_size - 1)}, 4);
	require_shape(query, query_size, step, "SELECT ?, a , ?, b, ?, c, ?");
	require_shape(ask, strlen(ask), step, "GET /a");
	if (!strchr(word, '/'))
		require_shape(get, strlen(get), step, "GET /a/:id");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const size_t step = 1 + size % 11;
	const __u64 whole = converse(data, size, (struct cutting){0});

	require(converse(data, size, (struct cutting){step, step, true}) == whole);
	converse(data, size, (struct cutting){step, step, false});
	plant_as_secret(data, size, step);
	return 0;
}
