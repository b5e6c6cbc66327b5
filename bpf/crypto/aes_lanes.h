/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * AES-128 of many blocks at once. One block waits four cycles for each round, which leaves the AES units idle; these
 * keep them full. Included once for each width of vector, by crypto/aes_many.h, which defines the capitals.
 */

#define GROUP_VECTORS (AES_GROUP * sizeof(struct block) / sizeof(VECTOR))

/* Encrypts the blocks in place, in whole groups. */
static inline TARGET void WIDTH(aes_encrypt_many)(const struct aes_key *key, struct block *blocks, u32 count)
{
	const __m128i_u *round_key = (const __m128i_u *)key->word;

	for (u32 first = 0; first < count; first += AES_GROUP) {
		VECTOR *group = (VECTOR *)&blocks[first];

#pragma unroll
		for (u32 index = 0; index < GROUP_VECTORS; index++) {
			VECTOR state = group[index] ^ BROADCAST(round_key[0]);

#pragma unroll
			for (int round = 1; round < AES_ROUNDS; round++)
				state = ROUND(state, BROADCAST(round_key[round]));
			group[index] = LAST_ROUND(state, BROADCAST(round_key[AES_ROUNDS]));
		}
	}
}

/* The same with a key for each block, which is expanded on the way as in aes_hardware_expand_and_mac. */
static inline TARGET void WIDTH(aes_encrypt_each)(const struct block *keys, struct block *blocks, u32 count)
{
	const VECTOR rotate_last_word = BROADCAST(_mm_set1_epi32(0x0c0f0e0d));

	for (u32 first = 0; first < count; first += 4 * sizeof(VECTOR) / sizeof(struct block)) {
		VECTOR *group = (VECTOR *)&blocks[first];
		VECTOR words[4], state[4];

#pragma unroll
		for (u32 index = 0; index < 4; index++) {
			words[index] = ((const VECTOR *)&keys[first])[index];
			state[index] = group[index] ^ words[index];
		}
#pragma unroll
		for (int round = 1; round <= AES_ROUNDS; round++) {
			VECTOR constant = BROADCAST(_mm_set1_epi32(aes_round_constants[round]));

#pragma unroll
			for (u32 index = 0; index < 4; index++) {
				VECTOR next = words[index] ^ SHIFT(words[index], 4);

				next ^= SHIFT(next, 8) ^ LAST_ROUND(SHUFFLE(words[index], rotate_last_word), constant);
				state[index] =
					round < AES_ROUNDS ? ROUND(state[index], next) : LAST_ROUND(state[index], next);
				words[index] = next;
			}
		}
#pragma unroll
		for (u32 index = 0; index < 4; index++)
			group[index] = state[index];
	}
}

#undef GROUP_VECTORS
#undef WIDTH
#undef TARGET
#undef VECTOR
#undef BROADCAST
#undef ROUND
#undef LAST_ROUND
#undef SHIFT
#undef SHUFFLE
