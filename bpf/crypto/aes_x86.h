/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* AES-128 with the AES-NI instructions, over the same round keys as the portable code. */
#pragma once

#include <cpuid.h>
#include <immintrin.h>

#include "crypto/aes_portable.h"

#define AES_HARDWARE static __attribute__((target("aes,ssse3")))

INLINE bool aes_hardware_present(void)
{
	return __builtin_cpu_supports("aes") && __builtin_cpu_supports("ssse3");
}

INLINE bool aes_vector_present(void)
{
	u32 unused, features;

	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
	       __get_cpuid_count(7, 0, &unused, &unused, &features, &unused) && features & bit_VAES;
}

/* Blocks are written as two words; one wide load of them would stall until both stores retire. */
INLINE __m128i aes_load_block(const volatile struct block *block)
{
	return _mm_set_epi64x((s64)block->word[1], (s64)block->word[0]);
}

AES_HARDWARE void aes_hardware_encrypt(const struct aes_key *key, struct block *block)
{
	const __m128i_u *round_key = (const __m128i_u *)key->word;
	__m128i state = _mm_xor_si128(aes_load_block(block), round_key[0]);

#pragma unroll
	for (int round = 1; round < AES_ROUNDS; round++)
		state = _mm_aesenc_si128(state, round_key[round]);
	*(__m128i_u *)block = _mm_aesenclast_si128(state, round_key[AES_ROUNDS]);
}

/*
 * AESKEYGENASSIST is microcoded and slow. With the rotated last word in every column, ShiftRows
 * changes nothing, so AESENCLAST does the same job.
 */
AES_HARDWARE void aes_hardware_expand_and_mac(struct aes_key *key, struct block *block)
{
	const __m128i rotate_last_word = _mm_set1_epi32(0x0c0f0e0d);
	__m128i_u *round_key = (__m128i_u *)key->word;
	__m128i words = aes_load_block((const struct block *)key->word);
	__m128i state = _mm_xor_si128(aes_load_block(block), words);

#pragma unroll
	for (int round = 1; round <= AES_ROUNDS; round++) {
		__m128i rotated = _mm_shuffle_epi8(words, rotate_last_word);

		words = _mm_xor_si128(words, _mm_slli_si128(words, 4));
		words = _mm_xor_si128(words, _mm_slli_si128(words, 8));
		words = _mm_xor_si128(words, _mm_aesenclast_si128(rotated, _mm_set1_epi32(aes_round_constants[round])));
		round_key[round] = words;
		state = round < AES_ROUNDS ? _mm_aesenc_si128(state, words) : _mm_aesenclast_si128(state, words);
	}
	*(__m128i_u *)block = state;
}
