/* The shape of an HTTP path: a segment stays if it is a short word or a version, else it is :id. */
#pragma once

#include "shape.h"

#define PATH_SEGMENTS 12
#define SEGMENT_SIZE 24
/* Limits that words keep and random letters soon break. */
#define WORD_LETTERS 15
#define WORD_CONSONANTS 5
#define WORD_CAPITALS 3
#define HEXADECIMAL_LETTERS 7 /* "facade" has six */

#define VOWELS                                                                                     \
	(LETTER_BIT('a') | LETTER_BIT('e') | LETTER_BIT('i') | LETTER_BIT('o') | LETTER_BIT('u') | \
	 LETTER_BIT('y'))

INLINE bool is_capital(__u8 byte)
{
	return (__u8)(byte - 'A') < 26;
}

/* Whether the segment can still be words, such as user-profile, index.html or getItem. */
INLINE bool segment_takes(struct path_shaper *path, __u8 byte)
{
	const __u8 previous = path->previous;

	if (is_digit(byte))
		return path->is_version && path->size <= 2;
	if (is_digit(previous))
		return false;
	path->is_version = !path->size && byte == 'v';
	if (byte == '-' || byte == '_' || byte == '.') {
		path->letters = path->consonants = 0;
		return !is_capital(previous);
	}
	if (is_capital(byte)) {
		if (is_capital(previous) ||
		    (path->capitals && path->letters && path->letters < 3) ||
		    ++path->capitals > WORD_CAPITALS)
			return false;
		path->letters = path->consonants = 0;
	}
	path->is_hexadecimal &= (byte | 0x20) <= 'f';
	path->consonants = is_among(byte, VOWELS) ? 0 : path->consonants + 1;
	return is_letter(byte) && ++path->letters <= WORD_LETTERS &&
	       path->consonants <= WORD_CONSONANTS;
}

/* A segment that meets the cut has not been judged, so it goes. */
VERIFIED_ONCE int pg_path_end_segment(struct path_shaper *path, struct shape *shape)
{
	if (!path || !shape || !path->size)
		return 0;
	if (shape->is_cut) {
		shape->size = path->start;
	} else if (path->is_id || is_capital(path->previous) ||
		   (path->is_hexadecimal && path->size >= HEXADECIMAL_LETTERS)) {
		shape->size = path->start;
		SHAPE_ADD(shape, ":id");
	}
	path->size = 0;
	return 0;
}

/* The first byte is a slash. Stop once the shape is cut, and end the segment. */
INLINE void path_take(struct path_shaper *path, struct shape *shape, __u8 byte)
{
	if (byte == '/') {
		pg_path_end_segment(path, shape);
		SHAPE_ADD(shape, "/");
		*path = (struct path_shaper){.start = shape->size,
					     .segments = path->segments + 1,
					     .is_hexadecimal = true};
		if (path->segments > PATH_SEGMENTS)
			shape->is_cut = true;
	} else if (!path->is_id) {
		path->is_id = !segment_takes(path, byte) || path->size >= SEGMENT_SIZE;
		path->size++;
		path->previous = byte;
		if (!path->is_id)
			shape_add(shape, byte, 1);
	}
}
