#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/memory.h"
#include "base/text.h"
#include "report/common/cause_words.h"

static void check(char *made, const char *expected)
{
	assert_string_equal(made, expected);
	free(made);
}

static void test_escaping(void **state)
{
	static const char *const cases[][2] = {
		{"caf\xc3\xa9 \xf0\x9f\x94\xa5 a\\b", "caf\xc3\xa9 \xf0\x9f\x94\xa5 a\\b"},
		{"a\n\t\r\033[2J\x7f", "a\\n\\t\\r\\x1b[2J\\x7f"},
		{"\xc2\x9b", "\\xc2\\x9b"}, /* a one-character escape sequence */
		{"\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac"}, /* right to left */
		{"\xc0\xaf", "\\xc0\\xaf"},					/* overlong */
		{"\xed\xa0\x80", "\\xed\\xa0\\x80"},				/* a surrogate */
		{"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"},			/* past Unicode */
		{"\u061c\u2028\ufeff", "\\xd8\\x9c\\xe2\\x80\\xa8\\xef\\xbb\\xbf"},
		{"cut \xe2\x82", "cut \\xe2\\x82"},
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		check(text_escape(cases[i][0], NULL), cases[i][1]);
		check(text_escape(cases[i][1], NULL), cases[i][1]);
	}
	check(text_escape("a;b", ";"), "a\\x3bb");
	check(text_utf8("a\n\xff"), "a\n\\xff");
}

static void test_fitting(void **state)
{
	(void)state;
	check(text_fit("abcdef", 6), "abcdef");
	check(text_fit("abcdefg", 6), "abc...");
	assert_int_equal(text_width("cafe\u0301"), 4);
	assert_int_equal(text_width("\u2705"), 2);
	check(text_fit("\xe6\x97\xa5\xe6\x9c\xac\xe8\xaa\x9e\xe8\xaa\x9e", 6), "\xe6\x97\xa5...");
}

static void test_short_names(void **state)
{
	(void)state;
	check(short_name("std::vector<std::pair<int, int>>::push_back(int const&)", 40),
	      "std::vector::push_back");
	check(short_name("company::storage::engine::Table::scan", 20), "engine::Table::scan");
	check(short_name("<app::Cache as core::ops::Drop>::drop", 40),
	      "<app::Cache as core::ops::Drop>::drop");
	check(short_name("(anonymous namespace)::work(int)", 40), "(anonymous namespace)::work");
	check(short_name("JS:*render /app/view.js:3", 40), "JS:*render /app/view.js:3");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_escaping),
		cmocka_unit_test(test_fitting),
		cmocka_unit_test(test_short_names),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
