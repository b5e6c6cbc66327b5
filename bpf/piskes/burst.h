/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A look ahead over a burst of requests. It fetches their lines of the two large tables, and takes the three steps from
 * the secret to MAC(head) for all together. IPv6, covered payloads and owners' keys are left to the key cache.
 */
#pragma once

#include "crypto/aes_many.h"
#include "piskes/pipeline.h"

/* Each array is encrypted in place, under the one before. */
struct heads {
	struct block level1[GUARD_BURST];
	struct block host_keys[GUARD_BURST];
	struct block macs[GUARD_BURST];
};

/* Gives the MAC that the request will have in `heads`, or NULL. Uses scratch, and changes nothing else. */
INLINE const struct block *look_ahead(env_t *env, struct heads *heads, u32 index)
{
	const struct guard_config *config = env->config;
	struct guard_scratch *scratch = &env->caches->scratch;
	const struct datagram *datagram = &scratch->datagram;
	struct claim *claim = &scratch->claim;
	const struct aes_key *secret;

	if (parse_datagram(env, &scratch->datagram) != FOUND_UDP || datagram->malformed || !read_trailer(env, scratch))
		return NULL;
	claim->flow = request_flow(datagram);
	prefetch_request(env, sighting_of(env, claim), flow_fingerprint(config, &claim->flow));
	secret = epoch_secret(config, epoch_of(swap64(claim->trailer.stamp)));
	if (!secret || datagram->ipv6 || covers_payload(claim) || config->has_owners)
		return NULL;
	heads->level1[index] = level1_input(claim);
	aes_hardware_encrypt(secret, &heads->level1[index]);
	heads->host_keys[index] = ipv4_host_input(&claim->flow.client);
	heads->macs[index] = head_input(claim);
	return &heads->macs[index];
}

static NARROW void look_over_burst(env_t *env, const struct guard_burst_frame *frames, u32 count, struct heads *heads,
				   const struct block **macs)
{
	*heads = (struct heads){ 0 };
	for (u32 index = 0; index < count; index++) {
		env->data = frames[index].data;
		env->len = frames[index].len;
		macs[index] = look_ahead(env, heads, index);
	}
	aes_encrypt_each(env->vector_aes, heads->level1, heads->host_keys, count);
	aes_encrypt_each(env->vector_aes, heads->host_keys, heads->macs, count);
}
