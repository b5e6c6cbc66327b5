/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* AES over arrays of blocks, with AES-NI and with VAES. An array has room for whole groups. */
#pragma once

#include "crypto/aes_x86.h"

enum {
	AES_GROUP = 8,
};

/* Every CPU with VAES has the rest too, and the code around the AES gains from them. */
#define NARROW __attribute__((target("aes,ssse3")))
#define WIDE   __attribute__((target("aes,vaes,avx2,bmi,bmi2,prfchw")))

#define WIDTH(name)	 name##_narrow
#define TARGET		 NARROW
#define VECTOR		 __m128i_u
#define BROADCAST(block) (block)
#define ROUND		 _mm_aesenc_si128
#define LAST_ROUND	 _mm_aesenclast_si128
#define SHIFT		 _mm_slli_si128
#define SHUFFLE		 _mm_shuffle_epi8
#include "crypto/aes_lanes.h"

#define WIDTH(name) name##_wide
#define TARGET	    WIDE
#define VECTOR	    __m256i_u
#define BROADCAST   _mm256_broadcastsi128_si256
#define ROUND	    _mm256_aesenc_epi128
#define LAST_ROUND  _mm256_aesenclast_epi128
#define SHIFT	    _mm256_slli_si256
#define SHUFFLE	    _mm256_shuffle_epi8
#include "crypto/aes_lanes.h"

#define aes_encrypt_many(wide, ...) ((wide) ? aes_encrypt_many_wide : aes_encrypt_many_narrow)(__VA_ARGS__)
#define aes_encrypt_each(wide, ...) ((wide) ? aes_encrypt_each_wide : aes_encrypt_each_narrow)(__VA_ARGS__)
