/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* M: the time, ports, addresses and notification that a request and a stamp cover. */
#pragma once

#include "crypto/hmac.h"
#include "scion.h"

enum {
	MESSAGE_DOMAIN = 0x01,
	MESSAGE_PORTS_AT = 8,
	MESSAGE_ADDRESSES_AT = 12,
	MAX_ADDRESSES_LEN = 48,
	MAX_MESSAGE_LEN = MESSAGE_ADDRESSES_AT + MAX_ADDRESSES_LEN + MAX_NOTIFICATION_LEN,
	MAX_PADDING_LEN = 72,
	SUM_STRIDE = 32,
};

_Static_assert(MAX_MESSAGE_LEN + MAX_PADDING_LEN <= MESSAGE_BLOCKS * sizeof(struct sha256_block), "no room to pad");

/* A value that is known to be in bounds, in a form that shows the verifier. */
INLINE u64 at_most(u64 value, u64 limit)
{
	OPAQUE(value);
	if (unlikely(value > limit))
		value = limit;
	OPAQUE(value);
	return value;
}

INLINE u8 *message_bytes(struct message *message)
{
	return (u8 *)message->blocks;
}

INLINE u64 message_len(const struct message *message)
{
	return at_most(message->len, MAX_MESSAGE_LEN);
}

/* The copy in scratch, from an offset in the SCION packet. */
INLINE u8 *copied_bytes(struct scratch *scratch, u64 offset)
{
	return scratch->packet + at_most(offset, MAX_STAMPED_LEN);
}

/* `time` is a slot's. */
INLINE void set_message_time(struct scratch *scratch, u64 time)
{
	set64(scratch->message.blocks, MESSAGE_DOMAIN | scratch->packet[ADDRESS_TYPES_AT] << 8 | (time & ~0xffffULL));
}

/* Writes all of M but its first word, and zeros after it. */
INLINE bool gather_message(env_t *env, struct scratch *scratch)
{
	struct message *message = &scratch->message;
	u32 types = scratch->packet[ADDRESS_TYPES_AT];
	u64 data_at = MESSAGE_ADDRESSES_AT + HOSTS_AT - DESTINATION_AS_AT + host_len(types >> 4) + host_len(types);
	u32 from = message->udp_at + UDP_LEN, data_len = scratch->job.verdict.len - from;
	u8 *bytes = message_bytes(message), *end;
	u64 last = data_len - 1;

	message->len = data_at + data_len;
	set32(bytes + MESSAGE_PORTS_AT, get32(copied_bytes(scratch, message->udp_at)));
#pragma unroll
	for (u32 at = 0; at < MAX_ADDRESSES_LEN; at += sizeof(u64))
		set64(bytes + MESSAGE_ADDRESSES_AT + at, get64(scratch->packet + DESTINATION_AS_AT + at));
	bytes += at_most(data_at, MESSAGE_ADDRESSES_AT + MAX_ADDRESSES_LEN);
	OPAQUE(last);
	if (last < MAX_NOTIFICATION_LEN) {
		OPAQUE(last);
		if (!frame_read(env, scratch->job.offset + from, bytes, last + 1))
			return false;
	}
	FORGET();
	end = message_bytes(message) + message_len(message);
#pragma unroll
	for (u32 at = 0; at < MAX_PADDING_LEN; at += sizeof(u64))
		set64(end + at, 0);
	return true;
}

/* M holds most of what SCION's UDP checksum covers, and at even offsets. */
INLINE bool checksum_is_right(struct scratch *scratch)
{
	const u8 *udp = copied_bytes(scratch, scratch->message.udp_at), *bytes = message_bytes(&scratch->message);
	u64 sum = swap16(PROTOCOL_UDP) + 2ULL * get16(udp + 4) + get16(udp + 6);

	for (u32 at = MESSAGE_PORTS_AT; at < MAX_MESSAGE_LEN; at += SUM_STRIDE) {
		FORGET();
		if (at >= scratch->message.len)
			break;
#pragma unroll
		for (u32 word = 0; word < SUM_STRIDE; word += sizeof(u32))
			sum += get32(bytes + at + word);
	}
	return fold_sum(sum) == 0xffff;
}

INLINE u32 padded_blocks(const struct message *message)
{
	return (message->len + sizeof(u64)) / sizeof(struct sha256_block) + 1;
}

INLINE u8 *length_field(struct message *message)
{
	return (u8 *)&message->blocks[at_most(padded_blocks(message) - 1, MESSAGE_BLOCKS - 1)].word[14];
}

/* Leaves M's stamp in message->tag, and M with the padding that SHA-256 and CMAC have in common. */
INLINE void hash_message(env_t *env, const struct hmac_key *key, struct message *message)
{
	message_bytes(message)[message_len(message)] = SHA256_END_MARK >> 24;
	set64(length_field(message), swap64(8 * (sizeof(struct sha256_block) + message->len)));
	FORGET();
	hmac(env, key, message, padded_blocks(message));
	FORGET();
	set64(length_field(message), 0);
}
