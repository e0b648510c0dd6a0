/* A goroutine's time: on the threads that ran it, and parked or ready in between. */
#pragma once

#include "cause/service.h"

/* Appends the spans from the read of WINDOW's request to its end. It has a goroutine. */
void goroutine_serve(struct history *history, const struct window *window, struct service *service);
