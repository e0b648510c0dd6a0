#include "cli/options.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

#include "base/nearest.h"

#define HELP_COLUMN 28
#define LINE_WIDTH 79
#define FIRST_LONG_CODE 256

/* Both tables, as getopt_long() wants them. The command's own options come first. */
struct getopt_syntax {
	VEC(struct option) options;
	VEC(char) letters;
};

static void add_option(struct getopt_syntax *syntax, const char *name, char letter,
		       const char *argument)
{
	int code = letter ?: FIRST_LONG_CODE + (int)syntax->options.count;

	vec_push(&syntax->options,
		 (struct option){name, argument ? required_argument : no_argument, NULL, code});
	if (letter)
		vec_push(&syntax->letters, letter);
	if (letter && argument)
		vec_push(&syntax->letters, ':');
}

static void syntax_free(struct getopt_syntax *syntax)
{
	vec_free(&syntax->options);
	vec_free(&syntax->letters);
}

static const struct option *find_option(const struct getopt_syntax *syntax, int code)
{
	for (const struct option *option = syntax->options.items; option->name; option++)
		if (option->val == code)
			return option;
	return NULL;
}

static int refuse(const struct getopt_syntax *syntax, int code, const char *word,
		  struct error *error)
{
	const struct option *known = find_option(syntax, optopt);

	if (known)
		return error_set(error, -EINVAL, "--%s %s", known->name,
				 code == ':' ? "needs a value" : "takes no value");
	if (optopt)
		return error_set(error, -EINVAL, "unknown option '-%c'", optopt);

	auto_free char *typed = xstrndup(word, strcspn(word, "="));
	struct nearest nearest = {.wanted = typed + strspn(typed, "-")};

	for (const struct option *option = syntax->options.items; option->name; option++) {
		auto_free char *shown = xasprintf("--%s", option->name);

		nearest_offer_as(&nearest, option->name, shown);
	}
	return error_set(error, -EINVAL, "unknown option '%s'%s", typed, nearest_hint(&nearest));
}

int options_parse_rule(int argc, char **argv, const struct command_option *own, struct rule *rule,
		       struct error *error)
{
	auto_with(syntax_free) struct getopt_syntax syntax = {};
	const struct rule_option *row;
	size_t own_count = 0;

	if (rule)
		vec_push(&syntax.letters, '+');
	vec_push(&syntax.letters, ':');
	for (; own[own_count].name; own_count++)
		add_option(&syntax, own[own_count].name, own[own_count].letter,
			   own[own_count].argument);
	for (size_t i = 0; rule && (row = rule_option_at(i)); i++)
		add_option(&syntax, row->name, row->letter, row->argument);
	vec_push(&syntax.options, (struct option){});
	vec_push(&syntax.letters, '\0');

	optind = 0;
	for (;;) {
		int code =
			getopt_long(argc, argv, syntax.letters.items, syntax.options.items, NULL);

		if (code == -1)
			return optind;

		const struct option *option = find_option(&syntax, code);

		if (!option)
			return refuse(&syntax, code, argv[optind - 1], error);

		size_t index = option - syntax.options.items;

		if (index < own_count)
			*own[index].value = optarg ?: "";
		else if (rule_set(rule, option->name, optarg, error))
			return -EINVAL;
	}
}

int options_parse(int argc, char **argv, const struct command_option *own, struct error *error)
{
	return options_parse_rule(argc, argv, own, NULL, error);
}

static void print_row(FILE *out, const char *name, char letter, const char *argument,
		      const char *help)
{
	int column = letter ? fprintf(out, "  -%c, --%s", letter, name)
			    : fprintf(out, "      --%s", name);

	if (argument)
		column += fprintf(out, " %s", argument);
	for (bool is_first = true; *help; is_first = false) {
		int length = (int)strcspn(help, " ");

		if (is_first ? column >= HELP_COLUMN + 1 : column + 1 + length > LINE_WIDTH) {
			fputc('\n', out);
			column = 0;
		}
		column += fprintf(out, "%*s %.*s",
				  column < HELP_COLUMN + 1 ? HELP_COLUMN + 1 - column : 0, "",
				  length, help);
		help += length + strspn(help + length, " ");
	}
	fputc('\n', out);
}

void options_print(FILE *out, const struct command_option *own)
{
	for (; own->name; own++)
		print_row(out, own->name, own->letter, own->argument, own->help);
}

static void print_rule_rows(FILE *out, unsigned int target_use)
{
	const struct rule_option *row;

	for (size_t i = 0; (row = rule_option_at(i)); i++)
		if ((row->use & OPTION_TARGET) == target_use)
			print_row(out, row->name, row->letter, row->argument, row->help);
}

void options_print_rule(FILE *out)
{
	fputs("Rule options:\n", out);
	print_rule_rows(out, 0);
	fputs("\nTargets:\n", out);
	print_rule_rows(out, OPTION_TARGET);
	fputs("\nA PROBE is tp:CATEGORY:NAME, usdt:[BINARY:]PROVIDER:NAME,\n"
	      "uprobe:[BINARY:]SYMBOL, uretprobe:[BINARY:]SYMBOL, kprobe:NAME or\n"
	      "kretprobe:NAME; 'perfgate list' shows them. A PROBE or SPAN may end in a\n"
	      "condition, as in 'syscall:write if fd == 3 && count > 4096'.\n"
	      "A DURATION has a unit: 500us, 1.5ms, 2s, 1m30s.\n",
	      out);
}
