/* The variables of a program or library: which one a name means, and of what type it is. */
#pragma once

#include "elf/binary.h"

enum variable_form {
	VARIABLE_UNTYPED, /* the file has no debug data for it */
	VARIABLE_INTEGER, /* or a pointer */
	VARIABLE_FLOAT,
	VARIABLE_AGGREGATE,
};

struct variable_type {
	enum variable_form form;
	uint64_t size;
	bool is_signed;
	bool is_string; /* an array of char, or a pointer to char */
};

/* The symbols of one name, each at another address. */
struct namesakes {
	VEC(struct symbol) all;
};

/* Adds those that BINARY defines, of any type. NAME may be mangled or not. */
void namesakes_find(struct binary *binary, const char *name, struct namesakes *namesakes);
void namesakes_free(struct namesakes *namesakes);
/* The one that the code at SITE, or at no site if that is 0, would use; NULL if nothing tells. */
const struct symbol *namesakes_choose(const struct namesakes *namesakes, struct binary *binary,
				      uint64_t site);

/* The source file of a static symbol, without its folder; else "". */
const char *symbol_source(const struct binary *binary, const struct symbol *symbol);
struct variable_type variable_type_of(struct binary *binary, const struct symbol *symbol);

/* Where the dynamic linker puts the address of the variable that BINARY has at ADDRESS, or 0. */
uint64_t variable_slot(const struct binary *binary, uint64_t address);
/* Whether that of a library is copied to ADDRESS of this program, and then lives there. */
bool variable_is_copied_to(const struct binary *program, uint64_t address);
/* Where the dynamic linker leaves PROGRAM the address of its list of files, or 0. */
uint64_t program_link_slot(const struct binary *program);
