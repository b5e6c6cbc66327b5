/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * AES-128 from tables: all that BPF can do, and the native build's fallback. It is not
 * constant-time (see docs/security.md).
 */
#pragma once

#include "crypto/aes_tables.h"
#include "tables.h"

/*
 * The state lives in memory. Loading a byte is one instruction where cutting it out of a register
 * is three, and BPF has too few registers for two states anyway.
 */
union aes_state {
	u32 column[4];
	u8 byte[16];
};

/* BPF cannot index a load, so the table's offset must go into the load and not into the address. */
INLINE u32 aes_mix(const struct aes_tables *tables, const volatile union aes_state *state, u32 column, u32 row)
{
	const u8 *entry = (const u8 *)tables + (u64)state->byte[(4 * (column + row) + row) % 16] * sizeof(u32);

	OPAQUE(entry);
	return *(const u32 *)(entry + row * sizeof(tables->mix[0]));
}

INLINE u32 aes_substitute(const struct aes_tables *tables, u64 byte)
{
	const u8 *entry = (const u8 *)tables + byte;

	OPAQUE(entry);
	return entry[offsetof(struct aes_tables, sbox)];
}

INLINE void aes_portable_encrypt(const struct aes_key *key, struct block *block)
{
	const struct aes_tables *tables = &aes_tables;
	volatile union aes_state state[2];
	packet_u32 *words = (packet_u32 *)block;

	OPAQUE(tables);
#pragma unroll
	for (u32 column = 0; column < 4; column++)
		state[0].column[column] = words[column] ^ key->word[column];
#pragma unroll
	for (u32 round = 1; round < 10; round++) {
#pragma unroll
		for (u32 column = 0; column < 4; column++) {
			u32 mixed = key->word[4 * round + column];
#pragma unroll
			for (u32 row = 0; row < 4; row++)
				mixed ^= aes_mix(tables, &state[(round - 1) % 2], column, row);
			state[round % 2].column[column] = mixed;
		}
	}
#pragma unroll
	for (u32 column = 0; column < 4; column++) {
		u32 last = key->word[40 + column];
#pragma unroll
		for (u32 row = 0; row < 4; row++)
			last ^= aes_substitute(tables, state[1].byte[(4 * (column + row) + row) % 16]) << (8 * row);
		words[column] = last;
	}
}

INLINE void aes_portable_expand(struct aes_key *key, const struct block *raw)
{
	const struct aes_tables *tables = &aes_tables;
	u32 word[4] = { (u32)raw->word[0], raw->word[0] >> 32, (u32)raw->word[1], raw->word[1] >> 32 };
	u32 round_constant = 1;

	OPAQUE(tables);
#pragma unroll
	for (u32 column = 0; column < 4; column++)
		key->word[column] = word[column];
#pragma unroll
	for (u32 round = 1; round <= 10; round++) {
		word[0] ^= round_constant;
#pragma unroll
		for (u32 row = 0; row < 4; row++)
			word[0] ^= aes_substitute(tables, (u8)(word[3] >> (8 * ((row + 1) % 4)))) << (8 * row);
		key->word[4 * round] = word[0];
#pragma unroll
		for (u32 column = 1; column < 4; column++)
			key->word[4 * round + column] = word[column] ^= word[column - 1];
		round_constant = AES_TWICE(round_constant);
	}
}
