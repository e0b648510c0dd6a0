/* What the program's two files and its library share. */
#pragma once

extern int shared_level; /* the library's, of which the program gets a copy */

void library_visit(long round);
void other_visit(long round);
