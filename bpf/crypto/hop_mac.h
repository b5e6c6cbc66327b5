/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Hop MACs, and the cache that spares a known path the AES. */
#pragma once

#include "path.h"

INLINE bool cached_hop_matches(const struct cached_hop *cached, const struct block *input, u64 generation, u64 mac)
{
	return !((cached->input.word[0] ^ input->word[0]) | (cached->input.word[1] ^ input->word[1]) |
		 (cached->generation ^ generation) | (cached->mac ^ mac));
}

INLINE bool hop_mac_matches(env_t *env, const struct key_set *keys, const struct block *input, u64 mac)
{
	struct block block = *input;

	aes_mac(env, &keys->hop_key, &block);
	return (block.word[0] & MAC_MASK) == mac;
}

/* Only a MAC that verified enters the cache, so forged traffic evicts nothing. */
INLINE bool hop_mac_is_valid(const struct packet *p, const struct block *input, u64 mac)
{
	const struct config *config = p->config;
	/* A valid MAC is already a keyed hash of its input. */
	struct hop_cache_part *part = env_hop_cache(p->env, (mac >> 16) % HOP_CACHE_PARTS);
	struct cached_hop *set;
	u64 way;

	if (unlikely(!part))
		return false;
	set = part->sets[mac % HOP_CACHE_SETS];
	/* Which of the two ways holds a path cannot be predicted, so no branch chooses it. */
	way = ((set[1].mac ^ mac) - 1) >> 63;
	OPAQUE(way);
	if (likely(cached_hop_matches(&set[way % 2], input, config->generation, mac)))
		return true;

	COUNT(p, hop_misses);
	if (!hop_mac_matches(p->env, &config->keys[0], input, mac) &&
	    !(config->has_previous_key && hop_mac_matches(p->env, &config->keys[1], input, mac)))
		return false;
	set[1] = set[0];
	set[0] = (struct cached_hop){ *input, config->generation, mac };
	return true;
}
