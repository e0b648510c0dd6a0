/* The loader's side of the maps through which a user's BPF object asks to open and close the gate.
 */
#pragma once

#include "attach/user_object.h"
#include "gate/object.h"

struct user_commands;

/* Makes the maps, and loads USER against them. On failure, too, the caller closes *OUT. */
int user_commands_open(const struct gate_object *object, struct user_object *user,
		       struct user_commands **out, struct error *error);
/* NULL is allowed. */
void user_commands_close(struct user_commands *commands);

/* Whether the user's calls have an effect. Listening starts with every switch off. */
void user_commands_listen(struct user_commands *commands, bool listening);
/* Makes room for more wake-ups, and mends what dropped commands left. Call it at every tick. */
void user_commands_tend(struct user_commands *commands);
/* Adds what the user's programs have counted. */
void user_commands_count(const struct user_commands *commands, struct pg_counts *counts);
