/* Rules that are worked out from instructions, against those that the C library's compiler wrote.
 */
#include "named_stack.h"

#include <dlfcn.h>
#include <fcntl.h>

#include "arch/x86/disassembler.h"
#include "elf/file.h"
#include "elf/eh_frame.h"
#include "arch/machine.h"
#include "symbol/unwind/inference.h"

#define STACK 0x10000000
#define EVERY_NTH 59

struct tally {
	size_t right;
	size_t wrong;
	size_t unknown;
};

/* Each word differs, so equal results mean equal rules. */
static uint64_t words[16384];

static bool apply(const struct unwind_rule *rule, uint64_t registers[REGISTER_COUNT])
{
	const struct stack_memory memory = {STACK, (const uint8_t *)words, sizeof(words)};
	uint64_t slot;

	for (int i = 0; i < REGISTER_COUNT; i++)
		registers[i] = STACK + sizeof(words) / 2 + i * 256ULL;
	registers[REGISTER_SP] = STACK;
	return unwind_rule_apply(rule, &memory, registers, &slot) == STEP_CALLER;
}

static void compare(const struct inference_query *query, const struct eh_frame *table,
		    struct tally *tally)
{
	auto_free Dwarf_Frame *frame = eh_frame_rule(table, query->address - query->in_call);
	struct unwind_rule *written = frame ? unwind_rule_decode(frame) : NULL;
	struct unwind_rule *inferred = infer_frame(query).rule;
	uint64_t expected[REGISTER_COUNT];
	uint64_t found[REGISTER_COUNT];

	if (!written || !apply(written, expected)) {
		/* There is nothing to compare with. */
	} else if (!inferred || !apply(inferred, found)) {
		tally->unknown++;
	} else if (unwind_rule_counts_from_fp(written) == unwind_rule_counts_from_fp(inferred)) {
		const bool same = found[REGISTER_IP] == expected[REGISTER_IP];

		tally->right += same;
		tally->wrong += !same;
	}
	unwind_rule_free(written);
	unwind_rule_free(inferred);
}

struct place {
	uint64_t address;
	bool in_call;
	struct eh_function function;
};

struct places {
	VEC(struct place) all;
};

static void list_places(struct text *text, const struct eh_functions *functions,
			struct places *places)
{
	struct disassembler *disassembler = disassembler_lock();
	uint8_t bytes[MAX_INSTRUCTION_BYTES];
	size_t count = 0;

	assert_non_null(disassembler);
	vec_for_each(function, &functions->all) {
		for (uint64_t at = function->start; at < function->start + function->size;) {
			size_t size = text_read(text, at, bytes, sizeof(bytes));
			const cs_insn *instruction = disassembler->instruction;

			if (!cs_disasm_iter(disassembler->handle, &(const uint8_t *){bytes}, &size,
					    &at, disassembler->instruction))
				break;

			const bool is_call = instruction->id == X86_INS_CALL;

			/* Most padding never runs. */
			if (instruction->id != X86_INS_NOP && ++count % EVERY_NTH == 0)
				vec_push(&places->all,
					 (struct place){is_call ? at : instruction->address,
							is_call, *function});
		}
	}
	disassembler_unlock();
}

static void they_agree_without_any_symbol(void **state)
{
	Dl_info library;
	GElf_Shdr header;

	(void)state;
	assert_true(dladdr(dlsym(RTLD_DEFAULT, "gnu_get_libc_version"), &library));

	auto_close int fd = open(library.dli_fname, O_RDONLY | O_CLOEXEC);
	auto_elf Elf *elf = elf_file_open(fd);

	assert_non_null(elf_file_section(elf, ".text", &header));

	struct text text = {.fd = fd,
			    .segment = {header.sh_offset, header.sh_size, header.sh_addr}};
	struct eh_frame *table = eh_frame_read(fd);
	struct function_starts starts = {0};
	struct places places = {0};
	struct tally tally = {0};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = i + 1;
	text_find_starts(&text, &starts);
	list_places(&text, eh_frame_functions(table), &places);
	vec_for_each(place, &places.all)
		compare(&(struct inference_query){&text, place->address, place->in_call,
						  .starts = &starts},
			table, &tally);
	print_message("%zu right, %zu wrong, %zu unknown\n", tally.right, tally.wrong,
		      tally.unknown);
	/* Most wrong ones are in cold parts, and would fail the check of the return address. */
	assert_true(tally.right > 2000);
	assert_true(tally.wrong * 70 < tally.right);
	assert_true(tally.unknown * 30 < tally.right);
	vec_free(&places.all);
	vec_free(&starts.all);
	eh_frame_free(table);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(they_agree_without_any_symbol),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
