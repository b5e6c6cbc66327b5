/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * AES-128 from tables: all that BPF can do, and the native build's fallback. It is not
 * constant-time (see docs/security.md).
 */
#pragma once

#include "crypto/aes_tables.h"
#include "tables.h"

/*
 * Loading a byte from memory takes fewer instructions than cutting it out of a register, but waits
 * for the store. So half of the state is in each, and the registers' half is worked on meanwhile.
 */
enum {
	AES_ROUNDS = 10,
	AES_REGISTER_COLUMNS = 2,
};

union aes_columns {
	u32 column[4];
	u8 byte[4][4];
};

struct aes_state {
	const struct aes_tables *tables;
	u64 column[4];
	volatile union aes_columns *memory;
};

/* A byte of the state, times the size of a table's entries. */
INLINE u64 aes_byte(const struct aes_state *state, u32 column, u32 row, u64 size)
{
	if (column >= AES_REGISTER_COLUMNS)
		return state->memory->byte[column][row] * size;
	return ((state->column[column] >> 8 * row) & 0xff) * size;
}

INLINE void aes_set_state(struct aes_state *state, const u64 *column)
{
#pragma unroll
	for (u32 index = 0; index < 4; index++) {
		state->column[index] = column[index];
		if (index >= AES_REGISTER_COLUMNS)
			state->memory->column[index] = column[index];
	}
}

INLINE u64 aes_substitute(const struct aes_tables *tables, u64 byte)
{
	return table_entry(tables, byte)[offsetof(struct aes_tables, sbox)];
}

/* Gives a round's key. With `expand` it is first made from the one before. */
INLINE void aes_round_key(const struct aes_tables *tables, struct aes_key *key, u64 round, bool expand, u64 *column)
{
	volatile u32 *word = &key->word[4 * round];
	u64 last = aes_round_constants[round];

	if (expand) {
#pragma unroll
		for (u32 row = 0; row < 4; row++)
			last ^= aes_substitute(tables, ((const volatile u8 *)(word - 1))[(row + 1) % 4]) << 8 * row;
	}
#pragma unroll
	for (int index = 0; index < 4; index++) {
		if (expand)
			word[index] = last ^= word[index - 4];
		column[index] = expand ? last : word[index];
	}
}

/* Adds SubBytes, ShiftRows and MixColumns of the state to the round key in `column`. */
INLINE void aes_mix(const struct aes_state *state, u64 *column)
{
#pragma unroll
	for (u32 from = 0; from < 4; from++) {
#pragma unroll
		for (u32 row = 0; row < 4; row++) {
			const u8 *entry = table_entry(state->tables, aes_byte(state, from, row, sizeof(u32)));
			u64 *to = &column[(from + 4 - row) % 4];

			*to ^= *(const u32 *)(entry + row * sizeof(state->tables->mix[0]));
			OPAQUE(*to); /* regrouped, the sums would need more registers than BPF has */
		}
	}
}

/* Half of the last round, which has no MixColumns. */
INLINE u64 aes_finish(const struct aes_state *state, const u64 *round_key, u64 half)
{
	u64 bytes = (u32)round_key[2 * half] | round_key[2 * half + 1] << 32;

#pragma unroll
	for (u32 byte = 0; byte < 8; byte++) {
		u32 row = byte % 4, from = (2 * half + byte / 4 + row) % 4;

		bytes ^= aes_substitute(state->tables, aes_byte(state, from, row, 1)) << 8 * byte;
	}
	return bytes;
}

/*
 * Unless `whole` is set, only the first half of the result is computed, which is all that a MAC needs.
 * With `expand` the key has only its first four words, and the others are written on the way: each
 * of the two jobs mostly waits for loads, so together they cost little more than one.
 */
INLINE void aes_portable_encrypt(struct aes_key *key, struct block *block, bool whole, bool expand)
{
	volatile union aes_columns memory;
	struct aes_state state = { .tables = &aes_tables, .memory = &memory };
	u64 column[4];

	OPAQUE(state.tables);
#pragma unroll
	for (u32 index = 0; index < 4; index++)
		column[index] = ((const packet_u32 *)block)[index] ^ key->word[index];
#pragma unroll
	for (u64 round = 1; round <= AES_ROUNDS; round++) {
		aes_set_state(&state, column);
		aes_round_key(state.tables, key, round, expand, column);
		if (round < AES_ROUNDS)
			aes_mix(&state, column);
	}
	block->word[0] = aes_finish(&state, column, 0);
	if (whole)
		block->word[1] = aes_finish(&state, column, 1);
}
