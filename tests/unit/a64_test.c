/* arm64's decoder, compiled for whichever machine this is. The words are GNU as's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// NOLINTBEGIN(bugprone-suspicious-include)
#include "arch/arm64/decode.c"
#include "arch/arm64/encoding.c"
#include "arch/arm64/probing.c"
// NOLINTEND(bugprone-suspicious-include)

#define START 0x10000
#define X(number) (1U << (number))
#define SP X(31)

#define RET 0xd65f03c0
#define CBZ_OVER_ONE 0xb4000040
#define MOV 0xaa0003f3
#define LDXR 0xc85f7c20
#define STXR 0xc8027c20

static struct instructions decode(const uint32_t *words, size_t count, struct machine_code code)
{
	struct instructions all = {};

	code.address = START;
	code.bytes = (const uint8_t *)words;
	code.size = count * sizeof(*words);
	assert_true(arch_decode(&code, &all));
	return all;
}

static void test_each_class(void **state)
{
	static const struct {
		const char *text;
		uint32_t word;
		enum flow flow;
		enum probing probing;
		uint32_t clobbers;
		int distance;
	} cases[] = {
		{"b", 0x14000040, FLOW_JUMP, PROBING_EMULATED, 0, 0x100},
		{"bl", 0x97fffffe, FLOW_CALL, PROBING_EMULATED, X(30), -8},
		{"b.ne", 0x54000041, FLOW_BRANCH, PROBING_EMULATED, 0, 8},
		{"bc.eq", 0x54000050, FLOW_BRANCH, PROBING_UNSAFE, 0, 8},
		{"cbz x3", 0xb4ffff83, FLOW_BRANCH, PROBING_EMULATED, 0, -16},
		{"tbnz x3, #40", 0xb7400103, FLOW_BRANCH, PROBING_EMULATED, 0, 32},
		{"br x17", 0xd61f0220, FLOW_INDIRECT, PROBING_EMULATED, 0, 0},
		{"blr x2", 0xd63f0040, FLOW_CALL, PROBING_EMULATED, X(30), 0},
		{"ret", RET, FLOW_RETURN, PROBING_EMULATED, 0, 0},
		{"ret x5", 0xd65f00a0, FLOW_INDIRECT, PROBING_EMULATED, 0, 0},
		{"retaa", 0xd65f0bff, FLOW_RETURN, PROBING_UNSAFE, 0, 0},
		{"braa x1, x2", 0xd71f0822, FLOW_INDIRECT, PROBING_UNSAFE, 0, 0},
		{"blraaz x1", 0xd63f083f, FLOW_CALL, PROBING_UNSAFE, X(30), 0},
		{"brk", 0xd4207d00, FLOW_STOP, PROBING_UNSAFE, 0, 0},
		{"udf", 0, FLOW_STOP, PROBING_UNSAFE, 0, 0},
		{"svc", 0xd4000001, FLOW_ON, PROBING_UNSAFE, X(0), 0},
		{"nop", NOP, FLOW_ON, PROBING_STEPPED, 0, 0},
		{"bti c", 0xd503245f, FLOW_ON, PROBING_STEPPED, 0, 0},
		{"paciasp", 0xd503233f, FLOW_ON, PROBING_STEPPED, X(30), 0},
		{"autiasp", 0xd50323bf, FLOW_ON, PROBING_UNSAFE, X(30), 0},
		{"yield", 0xd503203f, FLOW_ON, PROBING_UNSAFE, 0, 0},
		{"mrs x1, tpidr_el0", 0xd53bd041, FLOW_ON, PROBING_STEPPED, X(1), 0},
		{"mrs x1, midr_el1", 0xd5380001, FLOW_ON, PROBING_UNSAFE, X(1), 0},
		{"msr fpcr, x0", 0xd51b4400, FLOW_ON, PROBING_UNSAFE, 0, 0},
		{"adr x4", 0x30000024, FLOW_ON, PROBING_EMULATED, X(4), 5},
		{"ldr x2, literal", 0x58000042, FLOW_ON, PROBING_UNSAFE, X(2), 0},
		{"stp x29, x30, [sp, #-32]!", 0xa9be7bfd, FLOW_ON, PROBING_STEPPED, SP, 0},
		{"ldp x29, x30, [sp], #32", 0xa8c27bfd, FLOW_ON, PROBING_STEPPED,
		 X(29) | X(30) | SP, 0},
		{"ldrsw x1, [x2, #4]!", 0xb8804c41, FLOW_ON, PROBING_STEPPED, X(1) | X(2), 0},
		{"ldr q0, [x1], #16", 0x3cc10420, FLOW_ON, PROBING_STEPPED, X(1), 0},
		{"ldr x1, [x2, x3]", 0xf8636841, FLOW_ON, PROBING_STEPPED, X(1), 0},
		{"sub sp, sp, #16", 0xd10043ff, FLOW_ON, PROBING_STEPPED, SP, 0},
		{"cmp x0, #1", 0xf100041f, FLOW_ON, PROBING_STEPPED, 0, 0},
		{"and sp, x0, #-16", 0x927cec1f, FLOW_ON, PROBING_STEPPED, SP, 0},
		{"mov x19, x0", MOV, FLOW_ON, PROBING_STEPPED, X(19), 0},
		{"fmov x3, d0", 0x9e660003, FLOW_ON, PROBING_STEPPED, X(3), 0},
		{"fadd d30, d0, d1", 0x1e61281e, FLOW_ON, PROBING_STEPPED, 0, 0},
		{"add v0.4s", 0x4ea28420, FLOW_ON, PROBING_STEPPED, 0, 0},
		{"addvl sp, sp, #-1", 0x043f57ff, FLOW_ON, PROBING_UNSAFE, SP, 0},
		{"cpyfp [x0]!, [x1]!, x2!", 0x19010440, FLOW_ON, PROBING_UNSAFE, X(0) | X(1) | X(2),
		 0},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct instructions all = decode(&cases[i].word, 1, (struct machine_code){});
		const struct instruction found = all.count ? *all.items : (struct instruction){};

		vec_free(&all);
		if (found.flow != cases[i].flow || found.probing != cases[i].probing ||
		    found.clobbers != cases[i].clobbers ||
		    found.target != (cases[i].distance ? (uint64_t)(START + cases[i].distance) : 0))
			fail_msg("%s: flow %d, probing %d, clobbers %#x", cases[i].text, found.flow,
				 found.probing, found.clobbers);
	}
}

/* SAFE has an 's' for each word that may have a probe, and a '-' for each other. */
static void check_safe(const uint32_t *words, struct machine_code code, const char *safe)
{
	struct instructions all = decode(words, strlen(safe), code);
	char found[8] = "";

	for (size_t i = 0; i < all.count; i++)
		found[i] = all.items[i].probing == PROBING_UNSAFE ? '-' : 's';
	vec_free(&all);
	assert_string_equal(found, safe);
}

static void test_what_is_unsafe_only_in_its_place(void **state)
{
	const struct machine_code plain = {};
	const struct machine_code entry = {.is_entry = true};

	(void)state;
	check_safe((uint32_t[]){MOV, LDXR, MOV, STXR, MOV}, plain, "s---s");
	check_safe((uint32_t[]){RET}, entry, "-");
	check_safe((uint32_t[]){MOV, RET}, entry, "ss");
	check_safe((uint32_t[]){CBZ_OVER_ONE, RET, RET, RET}, entry, "s--s");
	check_safe((uint32_t[]){CBZ_OVER_ONE, RET, RET}, plain, "sss");
	check_safe((uint32_t[]){MOV, RET}, (struct machine_code){.has_shadow_stack = true}, "s-");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_class),
		cmocka_unit_test(test_what_is_unsafe_only_in_its_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
