/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The flows whose replies get a trailer. A new one takes the place of the oldest in its set: the
 * kernel's LRU map costs more for each new flow than all of its AES. CPUs that write one place at
 * the same moment can spoil a note, which costs that flow a reply.
 */
#pragma once

#include "ip.h"
#include "piskes/tables.h"

/* Keyed, so that nobody can aim at another's set or pass for its flow. */
INLINE u64 flow_fingerprint(const struct guard_config *config, const struct flow *flow)
{
	const u64 *key = config->hash_key;
	u64 hash = hash_address(&flow->client, key);

	hash = (hash ^ hash >> 32) * key[4] + hash_address(&flow->server, key);
	hash = (hash ^ hash >> 32) * key[4] + (flow->client_port | (u32)flow->server_port << 16);
	return (hash ^ hash >> 32) * key[4];
}

INLINE struct flow_set *flow_set_of(env_t *env, u64 fingerprint)
{
	return env_flow_set(env, (fingerprint >> 32) * env_flow_sets(env) >> 32);
}

/* The note may have expired. */
INLINE const struct flow_note *find_verified_flow(env_t *env, const struct guard_config *config,
						  const struct flow *flow)
{
	u64 fingerprint = flow_fingerprint(config, flow);
	const struct flow_set *set = flow_set_of(env, fingerprint);

	for (u32 way = 0; set && way < FLOW_WAYS; way++)
		if (set->fingerprints[way] == fingerprint)
			return &set->notes[way];
	return NULL;
}

GLOBAL int note_flow(env_t *env, struct guard_scratch *scratch, u64 fingerprint, int covered)
{
	struct flow_set *set = flow_set_of(env, fingerprint);
	u64 oldest = ~0ULL, way;

	if (!set || !scratch)
		return 0;
	/* Each way's time with its number in the low bits, and the flow's own way before all. */
#pragma unroll
	for (way = 0; way < FLOW_WAYS; way++) {
		u64 age = (set->fingerprints[way] == fingerprint ? 0 : (set->notes[way].until | 8) & ~7ULL) | way;

		oldest = age < oldest ? age : oldest;
	}
	way = oldest & 7;
	OPAQUE(way);
	if (way >= FLOW_WAYS)
		return 0;
	set->notes[way] = (struct flow_note){ .until = scratch->now + GUARD_FLOW_SECONDS * NS_PER_S,
					      .client_as = scratch->claim.trailer.client_as,
					      .covered = covered,
					      .slot = scratch->slot };
	set->fingerprints[way] = fingerprint;
	return 0;
}
