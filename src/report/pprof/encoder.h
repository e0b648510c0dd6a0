/* Writes the parts of one of pprof's gzipped profiles: its header, its samples and its tables. */
#pragma once

#include <zlib.h>

#include "pprof.pb-c.h"
#include "report/common/shares.h"
#include "report/format.h"

#define PPROF_MAX_LABELS 12

struct pprof_encoder {
	const struct selection *selection;
	const struct report_request *request;
	FILE *out;
	z_stream gzip;
	uint8_t *pending;
	size_t pending_size;
	struct map strings; /* by a hash */
	uint64_t string_count;
	struct map labels; /* likewise, but only recent ones: each window may have its own */
	struct map functions;
	uint32_t program;  /* the module that is the first mapping */
	struct map frames; /* from a name's hash to the location that pprof_frame() gave it */
	/* The ids that were taken before pprof_turn_to(). */
	uint64_t earlier_mappings;
	uint64_t earlier_locations;
};

struct pprof_sample {
	VEC(uint64_t) locations; /* innermost first */
	Pprof__Label labels[PPROF_MAX_LABELS];
	size_t label_count;
};

/* "wall", or the name of the event. */
const char *pprof_sample_type(const struct selection *selection);

/* ENCODER must stay where it is. */
int pprof_begin(struct pprof_encoder *encoder, const struct report *report, const char *sample_type,
		FILE *out, struct error *error);
/* Frees ENCODER, and returns the profile's size before compression. */
uint64_t pprof_end(struct pprof_encoder *encoder);

void pprof_put_comment(struct pprof_encoder *encoder, const char *text);

/*
 * A profile's locations come from one of two sources. Either pprof_add_stack() gives them with
 * their addresses and lines, and pprof_put_locations() follows once; or each is a pprof_frame(),
 * which is only a name.
 */
void pprof_add_stack(const struct selection *selection, const struct share *share,
		     struct pprof_sample *sample);
void pprof_put_locations(struct pprof_encoder *encoder);
/* After that, goes on with the samples of another selection, and then its locations. */
void pprof_turn_to(struct pprof_encoder *encoder, const struct selection *selection);
uint64_t pprof_frame(struct pprof_encoder *encoder, const char *name);

/* The index among the strings of RAW, escaped, for a text that each window may have its own of. */
int64_t pprof_window_label(struct pprof_encoder *encoder, const char *raw);
/* With TEXT, or if that is NULL with NUMBER. */
Pprof__Label *pprof_add_label(struct pprof_encoder *encoder, struct pprof_sample *sample,
			      const char *key, const char *text, int64_t number);
/* Those that depend on nothing but SHARE's state: `state`, and `quota`. */
void pprof_add_state_labels(struct pprof_encoder *encoder, const struct share *share,
			    struct pprof_sample *sample);
/* Frees SAMPLE. */
void pprof_put_sample(struct pprof_encoder *encoder, struct pprof_sample *sample, uint64_t weight);
