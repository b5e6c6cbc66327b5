/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* SHA-256's compression function (FIPS 180-4) in plain integers: all that BPF can do, and the native fallback. */
#pragma once

#include "tables.h"

enum {
	SHA256_ROUNDS = 64,
	SHA256_WINDOW = 16,
};

static const u32 sha256_constants[SHA256_ROUNDS] __attribute__((aligned(16))) = {
	0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
	0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
	0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
	0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
	0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
	0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
	0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
	0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

/*
 * BPF cannot rotate. In a register that holds a word twice, though, a shift rotates the lower copy, and shifts nest.
 * OPAQUE keeps each sum in the order written, which needs two registers beside the state's eight, and BPF has ten.
 */
INLINE u32 sha256_big_sigma(u32 word, u32 first, u32 second, u32 third)
{
	u64 twice = word_twice(word), sum = twice >> (third - second) ^ twice;

	OPAQUE(sum);
	sum = sum >> (second - first) ^ twice;
	OPAQUE(sum);
	return sum >> first;
}

INLINE u32 sha256_small_sigma(const volatile u64 *twice, u32 first, u32 second, u32 shift)
{
	u64 word = *twice, sum = word >> (second - first) ^ word;

	OPAQUE(sum);
	return (u32)(sum >> first) ^ (u32)word >> shift;
}

#define SHA256_ADD(sum, term)    \
	do {                     \
		(sum) += (term); \
		OPAQUE32(sum);   \
	} while (0)

/* `to` may be `from`. */
INLINE void sha256_portable_compress(struct sha256_state *to, const struct sha256_state *from,
				     const struct sha256_block *block)
{
	volatile u64 window[SHA256_WINDOW];
	u32 state[8];

#pragma unroll
	for (u32 index = 0; index < SHA256_WINDOW; index++)
		window[index] = word_twice(swap32(block->word[index]));
#pragma unroll
	for (u32 index = 0; index < 8; index++)
		state[index] = from->word[index];
#pragma unroll
	for (u32 round = 0; round < SHA256_ROUNDS; round++) {
#define VARIABLE(index) state[((index) + SHA256_ROUNDS - round) % 8]
#define WORD(age)	window[(round + SHA256_ROUNDS - (age)) % SHA256_WINDOW]
		u32 a = VARIABLE(0), b = VARIABLE(1), c = VARIABLE(2), d = VARIABLE(3);
		u32 e = VARIABLE(4), f = VARIABLE(5), g = VARIABLE(6), h = VARIABLE(7);
		u32 word = *(const volatile packet_u32 *)&WORD(16);

		if (round >= SHA256_WINDOW) {
			SHA256_ADD(word, *(const volatile packet_u32 *)&WORD(7));
			SHA256_ADD(word, sha256_small_sigma(&WORD(15), 7, 18, 3));
			SHA256_ADD(word, sha256_small_sigma(&WORD(2), 17, 19, 10));
			if (round < SHA256_ROUNDS - 2)
				WORD(0) = word_twice(word);
		}
		SHA256_ADD(h, word);
		SHA256_ADD(h, sha256_constants[round]);
		SHA256_ADD(h, ((f ^ g) & e) ^ g);
		SHA256_ADD(h, sha256_big_sigma(e, 6, 11, 25));
		SHA256_ADD(d, h);
		SHA256_ADD(h, ((a ^ b) & (b ^ c)) ^ b);
		SHA256_ADD(h, sha256_big_sigma(a, 2, 13, 22));
		VARIABLE(3) = d;
		VARIABLE(7) = h;
#undef VARIABLE
#undef WORD
	}
	FORGET();
#pragma unroll
	for (u32 index = 0; index < 8; index++)
		to->word[index] = from->word[index] + state[index];
}
