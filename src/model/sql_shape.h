/* The shape of a label that is an SQL statement, as a request's would be. */
#pragma once

/* Returns NULL unless TEXT begins as a statement does. A shape is its own shape. */
char *sql_shape_of(const char *text);
