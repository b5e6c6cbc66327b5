/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* HMAC-SHA256 of a message that is already padded, cut to 16 bytes. */
#pragma once

#include "crypto/sha256_portable.h"

#define SHA256_END_MARK 0x80000000U
#define HMAC_OUTER_BITS (8 * (sizeof(struct sha256_block) + sizeof(struct sha256_state)))

GLOBAL __attribute__((noinline)) int sha256_compress(struct sha256_state *state, const struct sha256_block *block)
{
	if (state && block)
		sha256_portable_compress(state, state, block);
	return 0;
}

/* Leaves the tag of the message's first `blocks` blocks in it. */
INLINE void hmac_portable(const struct hmac_key *key, struct message *message, u32 blocks)
{
	message->state = key->inner;
	for (u32 block = 0; block < MESSAGE_BLOCKS && block < blocks; block++)
		sha256_compress(&message->state, &message->blocks[block]);

#pragma unroll
	for (u32 index = 0; index < 8; index++) {
		message->digest.word[index] = swap32(message->state.word[index]);
		message->digest.word[8 + index] = 0;
	}
	message->digest.word[8] = swap32(SHA256_END_MARK);
	message->digest.word[15] = swap32(HMAC_OUTER_BITS);
	message->state = key->outer;
	sha256_compress(&message->state, &message->digest);
#pragma unroll
	for (u32 index = 0; index < 4; index++)
		((packet_u32 *)&message->tag)[index] = swap32(message->state.word[index]);
}

#ifdef __x86_64__
#include "crypto/sha256_x86.h"
#define hmac(env, key, message, blocks) \
	(likely((env)->hardware_sha) ? hmac_hardware(key, message, blocks) : hmac_portable(key, message, blocks))
#else
#define sha_hardware_present()		false
#define hmac(env, key, message, blocks) hmac_portable(key, message, blocks)
#endif
