/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A filter of duplicates: eight Bloom filters, one for each second in the packets' own timestamps.
 * A word names its second, and the first packet of another resets it, so nothing needs sweeping.
 * The caller refuses timestamps more than three seconds from its clock.
 */
#pragma once

#include "base.h"

enum duplicate_filter {
	DUPLICATE_SECONDS = 8,
	DUPLICATE_BITS = 48, /* of a word; the rest is the second / 8 */
	DUPLICATE_PROBES = 6,
	DUPLICATE_TRIES = 4,
};

/* A packet's mark in its word. */
struct sighting {
	u64 *cell;
	u64 mark;
};

/* The index of a packet's word, where each second has `mask` + 1. Hashes are of a MAC, so nobody can aim them. */
INLINE u32 duplicate_index(u64 second, u32 hash, u32 mask)
{
	return (second % DUPLICATE_SECONDS) * (mask + 1) + (hash & mask);
}

/* Takes 48 bits of a hash that duplicate_index did not get. */
INLINE u64 duplicate_mark(u64 second, u64 hash)
{
	u64 mark = second / DUPLICATE_SECONDS << DUPLICATE_BITS;

#pragma unroll
	for (u32 probe = 0; probe < DUPLICATE_PROBES; probe++)
		mark |= 1ULL << (((hash >> 8 * probe) & 0xff) * DUPLICATE_BITS >> 8);
	return mark;
}

/* The word with the mark in it. */
INLINE u64 duplicate_merge(u64 word, u64 mark)
{
	return (word ^ mark) >> DUPLICATE_BITS ? mark : word | mark;
}

INLINE bool is_duplicate(struct sighting sighting)
{
	u64 word = *(volatile u64 *)sighting.cell;

	return duplicate_merge(word, sighting.mark) == word;
}

/* False if another CPU recorded the same packet first, or kept the word too busy to tell. */
INLINE bool record_sighting(struct sighting sighting)
{
	for (u32 tries = 0; tries < DUPLICATE_TRIES; tries++) {
		u64 word = *(volatile u64 *)sighting.cell, merged = duplicate_merge(word, sighting.mark);

		if (merged == word)
			return false;
		if (likely(__sync_bool_compare_and_swap(sighting.cell, word, merged)))
			return true;
	}
	return false;
}
