/*
 * What is seen of threads outside their own windows: down a chain, or in a wide window's samples.
 * Several windows may see the same thing, so each glimpse only fills what its track has free.
 */
#pragma once

#include "report/trace/chart.h"
#include "report/trace/tracks.h"

struct glimpse {
	struct ticks time;
	struct report_link link;
	struct report_thread waker; /* if one ended this wait; else NO_THREAD */
	bool is_sample;		    /* its start is only a period before its end */
	uint64_t order;
};

/* A zeroed one with tracks and a chart is empty. */
struct glimpses {
	struct tracks *tracks;
	struct chart *chart;
	VEC(struct glimpse) waiting; /* so that their threads' own windows get the tracks first */
	uint64_t added;
};

/* Not within a step of the chart. */
void glimpses_add(struct glimpses *glimpses, struct glimpse glimpse);
/* Draws the rest, and frees them. */
void glimpses_finish(struct glimpses *glimpses);
