/*
 * Text taken eight bytes at a time, as little-endian words, and the little that differs between
 * BPF and the host.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#ifdef __bpf__
/*
 * A global function is verified once, but it must test its pointers and return a number. Calls nest
 * only eight deep on older kernels, and the parsers take five, with pg_protocol_feed(). Where the
 * kernel guards returns, each call costs some 20 ns, so the common paths are inline.
 */
#define VERIFIED_ONCE __noinline
#define INLINE static inline __attribute__((always_inline))
#else
#define VERIFIED_ONCE static inline
#define INLINE static inline
#endif

/* Keeps the compiler from using what it knows of a value, which the verifier may not know. */
#define hide_value(variable) __asm__ volatile("" : "+r"(variable))

#define BYTE_AT(text, at, i)                                                                       \
	((__u64)(__u8)(text "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0")[at + i] << 8 * i)
#define WORD_AT(text, at)                                                                          \
	(BYTE_AT(text, at, 0) | BYTE_AT(text, at, 1) | BYTE_AT(text, at, 2) |                      \
	 BYTE_AT(text, at, 3) | BYTE_AT(text, at, 4) | BYTE_AT(text, at, 5) |                      \
	 BYTE_AT(text, at, 6) | BYTE_AT(text, at, 7))
#define WORD(text) WORD_AT(text, 0)
#define EACH_BYTE(byte) (0x0101010101010101ULL * (byte))

INLINE __u64 load_word(const void *from)
{
#ifdef __bpf__
	return *(const volatile __u64 *)from;
#else
	__u64 word;

	__builtin_memcpy(&word, from, sizeof(word));
	return word;
#endif
}

INLINE void store_word(void *to, __u64 word)
{
#ifdef __bpf__
	*(volatile __u64 *)to = word;
#else
	__builtin_memcpy(to, &word, sizeof(word));
#endif
}

/* An index that the verifier knows to be below SIZE, a power of two. */
INLINE __u64 bounded(__u64 index, __u64 size)
{
	hide_value(index);
	return index & (size - 1);
}

INLINE __u64 at_most(__u64 value, __u64 limit)
{
	return value < limit ? value : limit;
}

/* COUNT is from 0 to 8. */
INLINE __u64 first_bytes(__u64 word, __u64 count)
{
	return word & ~(~0ULL << 4 * count << 4 * count);
}

INLINE __u64 lower_case(__u64 word, __u64 count)
{
	return first_bytes(word | EACH_BYTE(0x20), count);
}

/* These mark a byte by its top bit. */
INLINE __u64 mark_range(__u64 word, __u8 low, __u8 high)
{
	const __u64 ascii = word & EACH_BYTE(0x7f);

	return (ascii + EACH_BYTE(0x80 - low)) & ~(ascii + EACH_BYTE(0x7f - high)) & ~word &
	       EACH_BYTE(0x80);
}

INLINE __u64 mark_byte(__u64 word, __u8 byte)
{
	return mark_range(word, byte, byte);
}

INLINE __u64 mark_others(__u64 marks)
{
	return marks ^ EACH_BYTE(0x80);
}

/* How many bytes come before the first mark; 8 if there is none. */
INLINE __u32 before_mark(__u64 marks)
{
	__u64 below = (marks - 1) & ~marks;

	return (below >> 7 & EACH_BYTE(1)) * EACH_BYTE(1) >> 56;
}

INLINE bool is_digit(__u8 byte)
{
	return (__u8)(byte - '0') < 10;
}

INLINE bool is_letter(__u8 byte)
{
	return (__u8)((byte | 0x20) - 'a') < 26;
}

/* A set of letters, of either case. */
#define LETTER_BIT(letter) (1U << ((letter)&31))
INLINE bool is_among(__u8 letter, __u32 letters)
{
	return letters >> (letter & 31) & 1;
}

INLINE __u64 hash_add(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return (hash ^ hash >> 29) + 1;
}
