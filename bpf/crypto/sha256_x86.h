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

/* A block for each of one or two messages, round by round in turn. */
INLINE SHA_HARDWARE void sha256_hardware_compress(struct sha256_lanes *states, __m128i (*windows)[4], u32 messages)
{
	struct sha256_lanes from[2] = { states[0], states[messages - 1] };

#pragma unroll
	for (u32 quad = 0; quad < SHA256_ROUNDS / 4; quad++) {
#pragma unroll
		for (u32 index = 0; index < messages; index++) {
			struct sha256_lanes *state = &states[index];
			__m128i *window = windows[index];
			__m128i *words = &window[quad % 4], last = window[(quad + 3) % 4], input;

			if (quad >= 4) {
				input = _mm_sha256msg1_epu32(*words, window[(quad + 1) % 4]);
				input = _mm_add_epi32(input, _mm_alignr_epi8(last, window[(quad + 2) % 4], 4));
				*words = _mm_sha256msg2_epu32(input, last);
			}
			input = _mm_add_epi32(*words, ((const __m128i *)sha256_constants)[quad]);
			state->cdgh = _mm_sha256rnds2_epu32(state->cdgh, state->abef, input);
			state->abef = _mm_sha256rnds2_epu32(state->abef, state->cdgh, _mm_unpackhi_epi64(input, input));
		}
	}
	for (u32 index = 0; index < messages; index++) {
		states[index].abef = _mm_add_epi32(states[index].abef, from[index].abef);
		states[index].cdgh = _mm_add_epi32(states[index].cdgh, from[index].cdgh);
	}
}

/* The tags of one or two padded messages, each of `count` blocks. */
INLINE SHA_HARDWARE void hmac_hardware_lanes(const struct hmac_key *key, const struct sha256_block *const *blocks,
					     u32 count, struct block *tags, u32 messages)
{
	struct sha256_lanes states[2] = { sha256_load_state(&key->inner), sha256_load_state(&key->inner) };
	__m128i windows[2][4];

	for (u32 block = 0; block < count; block++) {
#pragma unroll
		for (u32 quad = 0; quad < 4 * messages; quad++)
			windows[quad / 4][quad % 4] =
				sha256_swap_words(((const __m128i_u *)&blocks[quad / 4][block])[quad % 4]);
		sha256_hardware_compress(states, windows, messages);
	}
	for (u32 index = 0; index < messages; index++) {
		windows[index][0] = sha256_first_half(states[index]);
		windows[index][1] = sha256_second_half(states[index]);
		windows[index][2] = _mm_set_epi32(0, 0, 0, (int)SHA256_END_MARK);
		windows[index][3] = _mm_set_epi32(HMAC_OUTER_BITS, 0, 0, 0);
		states[index] = sha256_load_state(&key->outer);
	}
	sha256_hardware_compress(states, windows, messages);
	for (u32 index = 0; index < messages; index++)
		*(__m128i_u *)&tags[index] = sha256_swap_words(sha256_first_half(states[index]));
}

/* As hmac_portable. */
static inline SHA_HARDWARE void hmac_hardware(const struct hmac_key *key, struct message *message, u32 blocks)
{
	hmac_hardware_lanes(key, (const struct sha256_block *[]){ message->blocks }, blocks, &message->tag, 1);
}
