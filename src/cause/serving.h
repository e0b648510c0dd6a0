/* Finds a request's service, from the marks that threads left on its socket and on others. */
#pragma once

#include "cause/service.h"

/* WINDOW has a `request`. Its marks carry TOKEN. */
struct service service_of(struct history *history, const struct window *window, uint64_t token);
