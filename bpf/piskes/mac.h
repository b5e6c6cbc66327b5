/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* DRKey's derivations and the trailer's tag, over the claim in scratch. XDP and tc both use them. */
#pragma once

#include "ip.h"
#include "piskes/tables.h"

enum {
	KEY_TYPE_AS_HOST = 1,
	HOST_TYPE_IPV6 = 3,
};

INLINE u32 epoch_of(u64 stamp)
{
	return (stamp & STAMP_TIME) / (GUARD_EPOCH_SECONDS * NS_PER_S);
}

INLINE bool covers_payload(const struct claim *claim)
{
	return swap64(claim->trailer.stamp) & STAMP_COVERED;
}

/* NULL if the guard does not have it. */
INLINE const struct aes_key *epoch_secret(const struct guard_config *config, u32 epoch)
{
	const struct epoch_secret *secret = &config->secrets[epoch % GUARD_SECRETS];

	return likely(secret->valid && secret->epoch == epoch) ? &secret->key : NULL;
}

/* Type 0, then ISD 0 and the 48 bits of the AS. */
INLINE struct block level1_input(const struct claim *claim)
{
	u64 as = claim->trailer.client_as;

	return (struct block){ { as << 40, as >> 24 } };
}

INLINE struct block ipv4_host_input(const struct address *client)
{
	return (struct block){ { KEY_TYPE_AS_HOST | client->word[1] >> 32 << 16, 0 } };
}

/* The head's first block, and its only one if the server has an IPv4 address. */
INLINE struct block head_input(const struct claim *claim)
{
	u64 rest = swap16((u16)claim->payload_len) | (u64)claim->flow.server_port << 16;

	if (is_ipv4(&claim->flow.server))
		rest |= claim->flow.server.word[1] >> 32 << 32;
	return (struct block){ { claim->trailer.stamp, rest } };
}

/*
 * Derives the AS-host key of the claim's client, AS and the given epoch into the first four words of
 * scratch->candidate.key. The first block that it encrypts expands it.
 */
GLOBAL int derive_host_key(const struct guard_config *config, struct guard_scratch *scratch, u32 epoch)
{
	const struct aes_key *secret;
	const struct address *client;
	struct block *level1, *key;

	if (!config || !scratch)
		return false;
	secret = epoch_secret(config, epoch);
	if (unlikely(!secret))
		return false;

	level1 = (struct block *)scratch->level1.word;
	*level1 = level1_input(&scratch->claim);
	aes_encrypt(scratch, secret, level1);

	client = &scratch->claim.flow.client;
	key = (struct block *)scratch->candidate.key.word;
	if (is_ipv4(client)) {
		*key = ipv4_host_input(client);
		aes_expand_and_encrypt(scratch, &scratch->level1, key);
		return true;
	}
	*key = (struct block){ { KEY_TYPE_AS_HOST | HOST_TYPE_IPV6 << 8 | client->word[0] << 16,
				 client->word[0] >> 48 | client->word[1] << 16 } };
	aes_expand_and_encrypt(scratch, &scratch->level1, key);
	key->word[0] ^= client->word[1] >> 48;
	aes_encrypt(scratch, &scratch->level1, key);
	return true;
}

/* Leaves MAC(head) in scratch->mac. With `expand`, the key is fresh from derive_host_key. */
INLINE void mac_head(struct guard_scratch *scratch, const struct aes_key *key, bool expand)
{
	const struct claim *claim = &scratch->claim;
	const struct address *server = &claim->flow.server;

	scratch->mac = head_input(claim);
	if (expand)
		aes_expand_and_encrypt(scratch, (struct aes_key *)key, &scratch->mac);
	else
		aes_encrypt(scratch, key, &scratch->mac);
	if (!is_ipv4(server)) {
		scratch->mac.word[0] ^= server->word[0];
		scratch->mac.word[1] ^= server->word[1];
		aes_encrypt(scratch, key, &scratch->mac);
	}
}

/* Carries scratch->mac on over the claim's payload, which the caller has copied to scratch->payload. */
GLOBAL int mac_payload(struct guard_scratch *scratch, const struct aes_key *key)
{
	u64 len;

	if (!scratch || !key)
		return false;
	len = scratch->claim.payload_len;
	OPAQUE(len);
	if (len > MAX_PACKET_LEN)
		return false;
	set64(scratch->payload + len, 0);
	set64(scratch->payload + len + 8, 0);
	for (u32 at = 0; at < MAX_PACKET_LEN; at += sizeof(struct block)) {
		FORGET();
		if (at >= scratch->claim.payload_len)
			break;
		scratch->mac.word[0] ^= get64(scratch->payload + at);
		scratch->mac.word[1] ^= get64(scratch->payload + at + 8);
		aes_encrypt(scratch, key, &scratch->mac);
	}
	return true;
}

/* Writes the tag of a claim that is otherwise complete. A covered payload must be in scratch->payload. */
INLINE bool seal_claim(struct guard_scratch *scratch, const struct aes_key *key, bool expand)
{
	struct block *tag = &scratch->claim.trailer.tag;

	mac_head(scratch, key, expand);
	*tag = scratch->mac;
	if (!covers_payload(&scratch->claim))
		return true;
	if (!mac_payload(scratch, key))
		return false;
	tag->word[1] = scratch->mac.word[0];
	return true;
}

/* The one slot where the guard's cache may hold the key of the claim's client. */
INLINE struct host_key *host_key_slot(env_t *env, const struct guard_config *config, const struct claim *claim)
{
	u32 hash = hash_address(&claim->flow.client, config->hash_key) >> 48;
	struct host_key_part *part = env_host_keys(env, hash / GUARD_CACHE_SLOTS % GUARD_CACHE_PARTS);

	return part ? &part->slots[hash % GUARD_CACHE_SLOTS] : NULL;
}

INLINE bool host_key_matches(const struct host_key *cached, const struct guard_config *config,
			     const struct claim *claim)
{
	return !(address_difference(&cached->client, &claim->flow.client) |
		 (cached->client_as ^ claim->trailer.client_as) | (cached->epoch ^ claim->epoch) |
		 (cached->generation ^ config->generation));
}

/* The one's complement sum of a trailer that starts `offset` bytes into the UDP payload. */
INLINE u16 trailer_sum(const struct trailer *trailer, u32 offset)
{
	const struct address *halves = (const struct address *)trailer;
	u16 sum = fold_sum(address_sum(&halves[0]) + address_sum(&halves[1]));

	return offset % 2 ? swap16(sum) : sum;
}
