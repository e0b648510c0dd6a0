#include "model/sql_shape.h"

#include <fnmatch.h>
#include <string.h>

#include "base/memory.h"
#include "protocol/sql.h"

/* A first word is not enough: "DELETE /items/7" and "update 7" are other programs' labels. */
static const char *const STATEMENTS[] = {
	"select[ (*]*",	  "(select *",	     "insert into *",
	"insert or *",	  "replace into *",  "update * set *",
	"delete from *",  "merge into *",    "with * as*",
	"values*(*",	  "call *(*",	     "execute *(*",
	"prepare * as *", "explain *",	     "declare * cursor *",
	"fetch * from *", "copy * from *",   "copy * to *",
	"do [?]*",	  "set *=*",	     "set * to *",
	"create table *", "create *index *", "create role *",
	"create user *",  "alter table *",   "alter role *",
	"alter user *",	  "savepoint *",     "release savepoint *",
	"rollback to *",  "begin;*",	     "notify *,*",
};

static bool is_statement(const char *shape)
{
	for (size_t i = 0; i < ARRAY_SIZE(STATEMENTS); i++)
		if (!fnmatch(STATEMENTS[i], shape, FNM_CASEFOLD))
			return true;
	return false;
}

char *sql_shape_of(const char *text)
{
	struct sql_lexer sql;
	struct shape shape = {0};

	sql_start(&sql, &shape);
	while (*text && !shape.is_cut) {
		const size_t count = strnlen(text, sizeof(__u64));
		__u64 word = 0;

		memcpy(&word, text, count);
		text += sql_take(&sql, &shape, word, count);
	}
	sql_finish(&sql, &shape);
	shape_seal(&shape);
	return is_statement(shape.text) ? xstrdup(shape.text) : NULL;
}
