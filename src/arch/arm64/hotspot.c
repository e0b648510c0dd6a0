#include "arch/hotspot.h"

#include "arch/arm64/arm64.h"

#define WORD ((int64_t)WORD_BYTES)
#define SUM(base, offset) ((struct term){TERM_SUM, base, offset})
#define LOADED(base, offset) ((struct term){TERM_LOADED, base, offset})
#define LINK SUM(REGISTER_LINK, 0)

#define SET_FRAME_POINTER 0x910143fd /* add x29, sp, #80 */
#define MOST_PUSHED_PAIRS 2

enum {
	/* The interpreter's own stack pointer, and at a return the caller's SP. */
	EXPRESSION_SP = 20,
};

/* On entry to the interpreter, the caller's SP: in Java 17, and from 21. */
static const int SENDER_SP[] = {13, 19};
/* Likewise, where the entries for sin and the like keep the link register across their call. */
static const int CONTINUATION[] = {19, 23};

static void add(struct frame_exits *exits, struct frame_exit exit)
{
	if (exits->count < MAX_FRAME_EXITS)
		exits->all[exits->count++] = exit;
}

/* An interpreted callee builds on the unused part of its caller's frame, above the caller's SP. */
static struct frame_exit to_sender(struct term ip, int sender_sp)
{
	return (struct frame_exit){ip, SUM(sender_sp, 0), .least_sp = SUM(REGISTER_SP, 0)};
}

static struct frame_exit by_frame_pointer(void)
{
	return (struct frame_exit){.ip = LOADED(REGISTER_FP, WORD),
				   .sp = SUM(REGISTER_FP, 2 * WORD),
				   .fp = LOADED(REGISTER_FP, 0)};
}

struct frame_exit hotspot_sized_exit(int64_t size)
{
	return (struct frame_exit){.ip = LOADED(REGISTER_SP, size - WORD),
				   .sp = SUM(REGISTER_SP, size),
				   .fp = LOADED(REGISTER_SP, size - 2 * WORD)};
}

void hotspot_add_compiled_exits(struct frame_exits *exits, int64_t size)
{
	for (int64_t pairs = 0; size >= 2 * WORD && pairs <= MOST_PUSHED_PAIRS; pairs++)
		add(exits, hotspot_sized_exit(size + pairs * 2 * WORD));
}

struct frame_exit hotspot_bare_exit(void)
{
	return (struct frame_exit){.ip = LINK, .sp = SUM(REGISTER_SP, 0)};
}

void hotspot_add_leaving_exits(struct frame_exits *exits, struct text *text,
			       const uint64_t registers[REGISTER_COUNT])
{
	const uint64_t ip = registers[REGISTER_IP];
	const uint64_t popped = a64_record_popped_at(text, ip);

	/* Without a writeback, the next instruction moves SP. */
	if (popped && (popped + INSTRUCTION_BYTES < ip ||
		       a64_access_of(a64_instruction_at(text, popped)).writeback))
		add(exits, hotspot_bare_exit());
}

void hotspot_add_frameless_exits(struct frame_exits *exits)
{
	add(exits, hotspot_bare_exit());
	for (size_t i = 0; i < ARRAY_SIZE(SENDER_SP); i++)
		add(exits, to_sender(LINK, SENDER_SP[i]));
}

void hotspot_add_stub_exits(struct frame_exits *exits, struct text *text, uint64_t ip, bool exact)
{
	(void)text;
	(void)ip;
	(void)exact;
	add(exits, by_frame_pointer());
}

/* It counts as set once the next instruction has stored the caller's SP. */
uint64_t hotspot_frame_set_at(struct text *text, uint64_t start, uint64_t end)
{
	for (uint64_t at = start; at + INSTRUCTION_BYTES < end; at += INSTRUCTION_BYTES)
		if (a64_instruction_at(text, at).word == SET_FRAME_POINTER)
			return at + 2ULL * INSTRUCTION_BYTES;
	return end;
}

void hotspot_add_entry_exits(struct frame_exits *exits, uint64_t ip, bool exact,
			     uint64_t frame_set_at)
{
	for (size_t i = 0; i < ARRAY_SIZE(SENDER_SP); i++) {
		struct frame_exit exit = to_sender(LINK, SENDER_SP[i]);

		/* Such a caller is interpreted, so any SP will do that is higher. */
		if (!exact)
			exit = (struct frame_exit){.ip = SUM(CONTINUATION[i], 0),
						   .sp = SUM(REGISTER_SP, WORD)};
		else if (ip == frame_set_at - INSTRUCTION_BYTES)
			exit.fp = LOADED(REGISTER_FP, 0);
		add(exits, exit);
	}
}

/* ldp x29, x30, [sp], #16; and then the caller's SP comes from x20. */
bool hotspot_add_return_exits(struct frame_exits *exits, struct text *text, uint64_t ip)
{
	const uint64_t popped = a64_record_popped_at(text, ip + INSTRUCTION_BYTES) == ip
					? ip
					: a64_record_popped_at(text, ip);
	bool takes_sp = false;

	/* An authentication may come between. */
	for (uint64_t i = 1; popped && i <= 2; i++) {
		const struct a64_instruction next =
			a64_instruction_at(text, popped + i * INSTRUCTION_BYTES);

		takes_sp |= a64_clobbers(next) == 1U << REGISTER_SP &&
			    a64_rn(next.word) == EXPRESSION_SP;
	}
	if (!takes_sp)
		return false;

	struct frame_exit exit = to_sender(LINK, EXPRESSION_SP);

	if (popped == ip) {
		exit.ip = by_frame_pointer().ip;
		exit.fp = by_frame_pointer().fp;
	}
	add(exits, exit);
	return true;
}

struct frame_exit hotspot_interpreted_exit(const uint64_t registers[REGISTER_COUNT])
{
	struct frame_exit exit = by_frame_pointer();

	(void)registers;
	exit.least_sp = exit.sp;
	exit.sp = LOADED(REGISTER_FP, -WORD);
	return exit;
}
