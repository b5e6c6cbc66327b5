/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * SHA-256 waits for each round, and two messages take little longer than one. So a burst stamps with a tag of zeros,
 * and computes the tags in pairs at its end. This takes the place of hmac(), so it comes before the pipeline.
 */
#pragma once

#include "crypto/hmac.h"
#include "ip.h"

struct deferred_stamp {
	struct sha256_block blocks[MESSAGE_BLOCKS];
	u32 count;     /* of blocks */
	u32 tag_at;    /* in the SCION packet */
	u32 record_at; /* in the outbox, if the packet left a record */
	u8 *packet;
	const struct burst_frame *frame;
};

struct deferred_stamps {
	const struct hmac_key *key; /* a burst has one time, and so one key */
	u32 count;
	struct deferred_stamp stamps[BURST];
};

INLINE void defer_hmac(env_t *env, const struct hmac_key *key, struct message *message, u32 blocks)
{
	const struct scratch *scratch = env_scratch(env);
	const struct burst_env *burst = burst_of(env);
	struct deferred_stamp *stamp = &burst->deferred->stamps[burst->deferred->count++];

	burst->deferred->key = key;
	for (u32 block = 0; block < blocks; block++)
		stamp->blocks[block] = message->blocks[block];
	stamp->count = blocks;
	stamp->tag_at = scratch->note.slot_at + offsetof(struct slot, tag);
	stamp->record_at = burst->outbox_len;
	stamp->packet = frame_start(env) + scratch->job.offset;
	stamp->frame = burst->frame;
	message->tag = (struct block){ 0 };
}

#undef hmac
#define hmac(env, key, message, blocks) \
	(likely((env)->hardware_sha) ? defer_hmac(env, key, message, blocks) : hmac_portable(key, message, blocks))

/* Writes a tag into its packet and its record, and adds it to an underlay checksum that was made without it. */
INLINE void place_tag(const struct burst_env *burst, u32 index, struct block tag)
{
	const struct deferred_stamp *stamp = &burst->deferred->stamps[index];
	u32 record_end = index + 1 < burst->deferred->count ? stamp[1].record_at : burst->outbox_len;
	u8 *record = burst->native.caches->outbox + stamp->record_at;

	__builtin_memcpy(stamp->packet + stamp->tag_at, &tag, sizeof(tag));
	if (record_end != stamp->record_at)
		__builtin_memcpy(record + sizeof(struct stamp_note) + sizeof(struct verdict) + stamp->tag_at, &tag,
				 sizeof(tag));
	if (stamp->frame->verdict.action == ACTION_FORWARD && stamp->packet - stamp->frame->data >= UNDERLAY6_LEN) {
		u8 *at = stamp->packet - sizeof(u16);
		u16 checksum =
			~fold_sum((u16)~get16(at) + address_sum(&(struct address){ { tag.word[0], tag.word[1] } }));

		set16(at, checksum ? checksum : 0xffff);
	}
}

/* The frames have their verdicts. A message without a neighbour of its length is paired with itself. */
static SHA_HARDWARE void complete_stamps(const struct burst_env *burst)
{
	const struct deferred_stamps *deferred = burst->deferred;

	for (u32 first = 0, second; first < deferred->count; first = second + 1) {
		const struct deferred_stamp *stamps = deferred->stamps;
		struct block tags[2];

		second = first + (first + 1 < deferred->count && stamps[first + 1].count == stamps[first].count);
		hmac_hardware_lanes(deferred->key,
				    (const struct sha256_block *[]){ stamps[first].blocks, stamps[second].blocks },
				    stamps[first].count, tags, 2);
		place_tag(burst, first, tags[0]);
		if (second != first)
			place_tag(burst, second, tags[1]);
	}
}
