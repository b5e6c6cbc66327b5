/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* HMAC-SHA256 with the SHA extensions, from the same midstates as the portable code. */
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include "crypto/sha256_portable.h"

#define SHA_HARDWARE __attribute__((target("sha,sse4.1")))

INLINE bool sha_hardware_present(void)
{
	u32 unused, features;

	return __builtin_cpu_supports("sse4.1") && __get_cpuid_count(7, 0, &unused, &features, &unused, &unused) &&
	       features & bit_SHA;
}

/* The state as the instructions hold it, highest word first. */
struct sha256_lanes {
	__m128i abef;
	__m128i cdgh;
};

INLINE SHA_HARDWARE struct sha256_lanes sha256_load_state(const struct sha256_state *state)
{
	__m128i low = *(const __m128i_u *)state->word, high = *(const __m128i_u *)(state->word + 4);

	return (struct sha256_lanes){ _mm_shuffle_epi32(_mm_unpacklo_epi64(high, low), 0xb1),
				      _mm_shuffle_epi32(_mm_unpackhi_epi64(high, low), 0xb1) };
}

INLINE SHA_HARDWARE __m128i sha256_first_half(struct sha256_lanes state)
{
	return _mm_shuffle_epi32(_mm_unpackhi_epi64(state.cdgh, state.abef), 0x1b);
}

INLINE SHA_HARDWARE __m128i sha256_second_half(struct sha256_lanes state)
{
	return _mm_shuffle_epi32(_mm_unpacklo_epi64(state.cdgh, state.abef), 0x1b);
}

INLINE SHA_HARDWARE __m128i sha256_swap_words(__m128i words)
{
	return _mm_shuffle_epi8(words, _mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203));
}

INLINE SHA_HARDWARE struct sha256_lanes sha256_hardware_compress(struct sha256_lanes from, __m128i *window)
{
	struct sha256_lanes state = from;

#pragma unroll
	for (u32 quad = 0; quad < SHA256_ROUNDS / 4; quad++) {
		__m128i *words = &window[quad % 4], last = window[(quad + 3) % 4], input;

		if (quad >= 4) {
			input = _mm_sha256msg1_epu32(*words, window[(quad + 1) % 4]);
			input = _mm_add_epi32(input, _mm_alignr_epi8(last, window[(quad + 2) % 4], 4));
			*words = _mm_sha256msg2_epu32(input, last);
		}
		input = _mm_add_epi32(*words, ((const __m128i *)sha256_constants)[quad]);
		state.cdgh = _mm_sha256rnds2_epu32(state.cdgh, state.abef, input);
		state.abef = _mm_sha256rnds2_epu32(state.abef, state.cdgh, _mm_unpackhi_epi64(input, input));
	}
	return (struct sha256_lanes){ _mm_add_epi32(state.abef, from.abef), _mm_add_epi32(state.cdgh, from.cdgh) };
}

/* As hmac_portable. */
static SHA_HARDWARE void hmac_hardware(const struct hmac_key *key, struct message *message, u32 blocks)
{
	struct sha256_lanes state = sha256_load_state(&key->inner);
	__m128i window[4];

	for (u32 block = 0; block < blocks; block++) {
#pragma unroll
		for (u32 quad = 0; quad < 4; quad++)
			window[quad] = sha256_swap_words(((const __m128i_u *)&message->blocks[block])[quad]);
		state = sha256_hardware_compress(state, window);
	}
	window[0] = sha256_first_half(state);
	window[1] = sha256_second_half(state);
	window[2] = _mm_set_epi32(0, 0, 0, (int)SHA256_END_MARK);
	window[3] = _mm_set_epi32(HMAC_OUTER_BITS, 0, 0, 0);
	state = sha256_hardware_compress(sha256_load_state(&key->outer), window);
	*(__m128i_u *)&message->tag = sha256_swap_words(sha256_first_half(state));
}
