/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A request's tag: AES-CMAC of M under the DRKey from this AS to the notifier's host. */
#pragma once

#include "signet/message.h"

/* The key type AS-host, then protocol 0x5347. */
#define AS_HOST_SIGNET (0x01 | 0x53 << 8 | 0x47 << 16)

INLINE u64 slot_ms(const struct slot *slot)
{
	return swap64(slot->time & ~0xffffULL);
}

/* Leaves the key in the first four words of message->host_key. */
INLINE void derive_request_key(env_t *env, const struct aes_key *secret, struct scratch *scratch)
{
	struct message *message = &scratch->message;
	struct block *level1 = (struct block *)message->level1.word, *key = (struct block *)message->host_key.word;
	u64 as = get64(scratch->packet + SOURCE_AS_AT);
	struct address host;
	u32 types, type;

	*level1 = (struct block){ { as << 8, as >> 56 } };
	aes_encrypt(env, secret, level1);

	types = scratch->packet[ADDRESS_TYPES_AT];
	type = types & 0xf;
	host = ipv6_address(copied_bytes(scratch, HOSTS_AT + host_len(types >> 4)));
	if (type == HOST_IPV6 && is_ipv4(&host)) {
		type = HOST_IPV4;
		host.word[0] = host.word[1] >> 32;
	}
	*key = (struct block){ { AS_HOST_SIGNET | type << 24 | host.word[0] << 32, 0 } };
	if (type == HOST_IPV6)
		key->word[1] = host.word[0] >> 32 | host.word[1] << 32;
	aes_expand_and_encrypt(env, &message->level1, key);
	if (type == HOST_IPV6) {
		key->word[0] ^= host.word[1] >> 32;
		aes_encrypt(env, &message->level1, key);
	}
}

/* RFC 4493's step from one subkey to the next. */
INLINE void double_subkey(struct block *subkey)
{
	u64 high = swap64(subkey->word[0]), low = swap64(subkey->word[1]);

	*subkey = (struct block){ { swap64(high << 1 | low >> 63), swap64(low << 1 ^ (high >> 63) * 0x87) } };
}

INLINE void xor_block(struct block *to, const void *from)
{
	to->word[0] ^= get64(from);
	to->word[1] ^= get64((const u8 *)from + sizeof(u64));
}

/* M is in scratch, as hash_message left it. */
GLOBAL int request_is_genuine(env_t *env, const struct aes_key *secret)
{
	struct scratch *scratch = env_scratch(env);
	struct message *message;

	if (!scratch || !secret)
		return false;
	message = &scratch->message;
	derive_request_key(env, secret, scratch);
	message->subkey = message->tag = (struct block){ 0 };
	aes_expand_and_encrypt(env, &message->host_key, &message->subkey);
	double_subkey(&message->subkey);
	if (message->len % sizeof(struct block))
		double_subkey(&message->subkey);

	set_message_time(scratch, scratch->note.request.time);
	for (u32 at = 0; at < MAX_MESSAGE_LEN; at += sizeof(struct block)) {
		xor_block(&message->tag, message_bytes(message) + at);
		if (at + sizeof(struct block) >= message->len)
			break;
		aes_encrypt(env, &message->host_key, &message->tag);
	}
	xor_block(&message->tag, &message->subkey);
	aes_encrypt(env, &message->host_key, &message->tag);
	xor_block(&message->tag, &scratch->note.request.tag);
	return !(message->tag.word[0] | message->tag.word[1]);
}

/* Without the epoch's secret value only the time can be checked. */
INLINE enum witness_outcome check_request(env_t *env, const struct witness_config *config,
					  const struct scratch *scratch, u64 now_ms)
{
	u64 sent = slot_ms(&scratch->note.request), epoch = sent / REQUEST_EPOCH_MS;
	const struct request_secret *secret = &config->secrets[epoch % REQUEST_SECRETS];

	if (now_ms - sent + REQUEST_WINDOW_MS > 2ULL * REQUEST_WINDOW_MS)
		return WITNESS_STALE_REQUEST;
	if (secret->until != (epoch + 1) * REQUEST_EPOCH_MS || request_is_genuine(env, &secret->keys[0]) ||
	    (secret->count > 1 && request_is_genuine(env, &secret->keys[1])))
		return WITNESS_GO_ON;
	return WITNESS_FORGED_REQUEST;
}
