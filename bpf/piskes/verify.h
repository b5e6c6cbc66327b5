/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Verifies a trailer: a request's at the guard, a reply's at the signer. */
#pragma once

#include "piskes/flows.h"
#include "piskes/mac.h"
#include "piskes/parse.h"
#include "piskes/policy.h"
#include "police/duplicates.h"

/* Telling an expired key from a forgery doubles the work, so it is done for so many packets a second. */
#define DIAGNOSES_PER_S 1000

INLINE bool read_trailer(env_t *env, struct guard_scratch *scratch)
{
	const struct datagram *datagram = &scratch->datagram;
	struct claim *claim = &scratch->claim;

	if (datagram->payload_len < sizeof(struct trailer))
		return false;
	claim->payload_len = datagram->payload_len - sizeof(struct trailer);
	if (!frame_peek(env, datagram->udp_offset + UDP_LEN + claim->payload_len, &claim->trailer,
			sizeof(struct trailer)))
		return false;
	return claim->trailer.magic == TRAILER_MAGIC;
}

INLINE enum guard_reason check_stamp(const struct guard_config *config, struct claim *claim, u64 wall, u64 direction,
				     bool must_cover)
{
	u64 stamp = swap64(claim->trailer.stamp);

	claim->epoch = epoch_of(stamp);
	if (unlikely((stamp & STAMP_REPLY) != direction))
		return GUARD_WRONG_DIRECTION;
	if (unlikely(must_cover && !(stamp & STAMP_COVERED)))
		return GUARD_PAYLOAD_UNCOVERED;
	if (unlikely((stamp & STAMP_TIME) - wall + config->window > 2 * config->window))
		return claim->epoch < epoch_of(wall - config->window) ? GUARD_EXPIRED_KEY : GUARD_STALE;
	return GUARD_NONE;
}

/* Compares the tag with scratch->mac. Only a packet whose first half holds is worth the pass over its payload. */
GLOBAL int check_tag(env_t *env, struct guard_scratch *scratch, const struct aes_key *key)
{
	const struct claim *claim;
	u64 difference;

	if (!scratch || !key)
		return GUARD_MALFORMED;
	claim = &scratch->claim;
	difference = scratch->mac.word[0] ^ claim->trailer.tag.word[0];
	if (!covers_payload(claim))
		return difference | (scratch->mac.word[1] ^ claim->trailer.tag.word[1]) ? GUARD_BAD_TAG : GUARD_NONE;
	if (difference)
		return GUARD_BAD_TAG;
	if (claim->payload_len &&
	    !frame_read_packet(env, scratch->datagram.udp_offset + UDP_LEN, scratch->payload, claim->payload_len))
		return GUARD_MALFORMED;
	if (!mac_payload(scratch, key))
		return GUARD_MALFORMED;
	return scratch->mac.word[0] == claim->trailer.tag.word[1] ? GUARD_NONE : GUARD_BAD_PAYLOAD;
}

GLOBAL int used_expired_key(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	const u64 second = NS_PER_S << TICK_BITS;
	struct guard_meters *meters = env_guard_meters(env);

	if (!config || !scratch || !meters ||
	    !meter_admit(&meters->diagnosis, scratch->now, second / DIAGNOSES_PER_S, second / 10) ||
	    !derive_host_key(config, scratch, scratch->claim.epoch - 1))
		return false;
	mac_head(scratch, &scratch->candidate.key, true);
	return scratch->mac.word[0] == scratch->claim.trailer.tag.word[0];
}

/* Only a key that verified a packet from its owner enters the cache, so forged traffic evicts nothing. */
GLOBAL int authenticate_request(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	struct guard_counters *counters;
	const struct claim *claim;
	struct host_key *cached;

	if (!config || !scratch)
		return GUARD_MALFORMED;
	claim = &scratch->claim;
#ifdef env_head_mac
	if (env_head_mac(env)) {
		env_guard_counters(env, scratch->slot % GUARD_SLOTS)->key_misses++;
		scratch->mac = *env_head_mac(env);
		return check_tag(env, scratch, &scratch->candidate.key); /* only a covered payload needs the key */
	}
#endif
	cached = host_key_slot(env, config, claim);
	if (unlikely(!cached))
		return GUARD_MALFORMED;
	if (host_key_matches(cached, config, claim)) {
		mac_head(scratch, &cached->key, false);
		return check_tag(env, scratch, &cached->key);
	}

	counters = env_guard_counters(env, scratch->slot % GUARD_SLOTS);
	if (likely(counters))
		counters->key_misses++;
	if (unlikely(!derive_host_key(config, scratch, claim->epoch)))
		return GUARD_NO_KEY;
	mac_head(scratch, &scratch->candidate.key, true);
	CHECK(check_tag(env, scratch, &scratch->candidate.key));
	CHECK(check_owner(env, config, &claim->flow.client, claim->trailer.client_as));
	cached->client = claim->flow.client;
	cached->client_as = claim->trailer.client_as;
	cached->epoch = claim->epoch;
	cached->generation = config->generation;
	cached->key = scratch->candidate.key;
	return GUARD_NONE;
}

INLINE struct sighting sighting_of(env_t *env, const struct claim *claim)
{
	u64 second = (swap64(claim->trailer.stamp) & STAMP_TIME) / NS_PER_S;
	const struct block *tag = &claim->trailer.tag;

	return (struct sighting){ env_replay_cell(env, duplicate_index(second, tag->word[0], env_replay_mask(env))),
				  duplicate_mark(second, tag->word[1]) };
}

/* Both tables outgrow the CPU's caches, so their lines are on the way while the AES runs. */
INLINE void prefetch_request(env_t *env, struct sighting sighting, u64 fingerprint)
{
	PREFETCH(sighting.cell);
	PREFETCH(flow_set_of(env, fingerprint));
	PREFETCH(&flow_set_of(env, fingerprint)->unused);
}

/* The test for a replay comes before the rates and its record after, so a replay never spends its victim's rate. */
GLOBAL int verify_request(env_t *env, const struct guard_config *config, struct guard_scratch *scratch)
{
	const struct service *service;
	struct sighting sighting;
	struct claim *claim;
	u64 fingerprint;
	int fault;

	if (!config || !scratch)
		return GUARD_MALFORMED;
	claim = &scratch->claim;
	service = service_of(config, scratch);
	CHECK(check_stamp(config, claim, scratch->now + config->wall_offset, 0, service->require_covered));
	sighting = sighting_of(env, claim);
	fingerprint = flow_fingerprint(config, &claim->flow);
	prefetch_request(env, sighting, fingerprint);
	fault = authenticate_request(env, config, scratch);
	if (unlikely(fault != GUARD_NONE))
		return fault == GUARD_BAD_TAG && used_expired_key(env, config, scratch) ? GUARD_EXPIRED_KEY : fault;

	if (unlikely(!sighting.cell || is_duplicate(sighting)))
		return GUARD_REPLAY;
	if (service->scopes & 1 << SCOPE_SOURCE)
		CHECK(check_source(env, config, scratch, true));
	if (service->scopes & 1 << SCOPE_AS || service->per_as.cost)
		CHECK(check_as(env, config, scratch, claim->trailer.client_as, true));
	if (unlikely(!record_sighting(sighting)))
		return GUARD_REPLAY;
	if (service->sign_replies)
		note_flow(env, scratch, fingerprint, covers_payload(claim));
	return GUARD_VERIFIED;
}

GLOBAL int verify_reply(env_t *env, const struct guard_config *config, struct guard_scratch *scratch,
			const struct rule *destination)
{
	struct client_key_id id = { 0 };
	const struct aes_key *key;
	struct sighting sighting;
	struct claim *claim;

	if (!config || !scratch || !destination)
		return GUARD_MALFORMED;
	claim = &scratch->claim;
	CHECK(check_stamp(config, claim, scratch->now + config->signer_wall_offset, STAMP_REPLY, destination->covered));
	if (unlikely(claim->trailer.client_as != config->signer_as))
		return GUARD_BAD_TAG;
	id.client = claim->flow.client;
	id.server_as = destination->id;
	id.epoch = claim->epoch;
	key = env_client_key(env, &id);
	if (unlikely(!key))
		return GUARD_NO_KEY;
	mac_head(scratch, key, false);
	CHECK(check_tag(env, scratch, key));
	sighting = sighting_of(env, claim);
	return sighting.cell && record_sighting(sighting) ? GUARD_VERIFIED : GUARD_REPLAY;
}
