/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Signet's witness stamp. Nothing here changes where a packet goes: one that earns no stamp goes on without. */
#pragma once

#include "signet/record.h"

enum signet_option {
	OPTION_TYPE_AT = 2,
	OPTION_MAGIC_AT = 4,
	OPTION_SLOTS_AT = 8,
	OPTION_TYPE = 253,
	OPTION_MAGIC = 0x53474e31, /* SGN1 */
	MAX_SLOTS = 4,
	SLOT_REQUEST = 0,
	SLOT_STAMP = 1,
};

#define WITNESS_STEP(call)                                   \
	do {                                                 \
		enum witness_outcome step_outcome = (call);  \
		if (unlikely(step_outcome != WITNESS_GO_ON)) \
			return step_outcome;                 \
		FORGET();                                    \
	} while (0)

INLINE void count_witnessed(env_t *env, const struct job *job, enum witness_outcome outcome)
{
	struct link_counters *counters = env_counters(env, job->verdict.from);

	if (likely(counters))
		counters->reasons[(REASON_SLOTS - outcome) % REASON_SLOTS]++;
}

/* The option's type is one for experiments, so without the magic it is somebody else's. */
INLINE bool has_signet_option(env_t *env, const struct job *job)
{
	u32 words[OPTION_SLOTS_AT / sizeof(u32)] = { 0 };

	return job->path.header_len + sizeof(words) <= job->verdict.len &&
	       frame_read(env, job->offset + job->path.header_len, words, sizeof(words)) &&
	       (u8)(words[0] >> 8 * OPTION_TYPE_AT) == OPTION_TYPE && words[1] == swap32(OPTION_MAGIC);
}

/* Copies the packet to scratch, and finds its UDP header. */
INLINE enum witness_outcome check_layout(env_t *env, struct scratch *scratch)
{
	const struct job *job = &scratch->job;
	u32 lines, slots, udp_at;
	const u8 *option;

	if (job->verdict.len > MAX_STAMPED_LEN ||
	    !frame_read_packet(env, job->offset, scratch->packet, job->verdict.len))
		return WITNESS_TOO_LONG;
	option = copied_bytes(scratch, job->path.header_len);
	lines = option[1];
	slots = lines * LINE / sizeof(struct slot);
	if (option[0] != PROTOCOL_UDP || slots - 1 >= MAX_SLOTS || option[3] != lines * LINE ||
	    (lines + 1) * LINE != OPTION_SLOTS_AT + slots * sizeof(struct slot))
		return WITNESS_BAD_LAYOUT;
	scratch->message.udp_at = udp_at = job->path.header_len + (lines + 1) * LINE;
	if (udp_at + UDP_LEN > job->verdict.len ||
	    udp_at + swap16(get16(copied_bytes(scratch, udp_at) + 4)) != job->verdict.len)
		return WITNESS_BAD_UDP_LENGTH;
	return job->verdict.len - udp_at > UDP_LEN + MAX_NOTIFICATION_LEN ? WITNESS_TOO_LONG : WITNESS_GO_ON;
}

/* From the last to the first, so that the first request to this AS is the one that stays in the note. */
INLINE enum witness_outcome find_slot(const struct config *config, struct scratch *scratch)
{
	scratch->note.slot_at = 0;
#pragma unroll
	for (u32 back = 1; back <= MAX_SLOTS; back++) {
		u32 at = scratch->message.udp_at - back * sizeof(struct slot);
		const u8 *slot;

		if ((int)at < (int)scratch->job.path.header_len)
			break;
		slot = copied_bytes(scratch, at);
		if (get16(slot + offsetof(struct slot, time)) > SLOT_STAMP)
			return WITNESS_BAD_LAYOUT;
		if (get16(slot + offsetof(struct slot, time)) == SLOT_REQUEST && get64(slot) == config->isd_as)
			scratch->note.slot_at = at;
		FORGET();
	}
	return scratch->note.slot_at ? WITNESS_GO_ON : WITNESS_NO_SLOT;
}

/* Writes a word of the slot in the copy, and keeps the underlay's checksum computable. */
INLINE u64 exchange_word(struct job *job, u8 *at, u64 value)
{
	u64 old = get64(at);

	job->change += (~old >> 32) + (u32)~old + (value >> 32) + (u32)value;
	set64(at, value);
	return old;
}

INLINE bool fill_slot(env_t *env, struct scratch *scratch, u64 time)
{
	u8 *slot = copied_bytes(scratch, scratch->note.slot_at), *tag = slot + offsetof(struct slot, tag);
	struct slot *request = &scratch->note.request;
	struct job *job = &scratch->job;

	request->witness = get64(slot);
	request->time = exchange_word(job, slot + offsetof(struct slot, time), time);
	request->tag.word[0] = exchange_word(job, tag, scratch->message.tag.word[0]);
	request->tag.word[1] = exchange_word(job, tag + sizeof(u64), scratch->message.tag.word[1]);
	return frame_write(env, job->offset + scratch->note.slot_at, slot, sizeof(struct slot));
}

INLINE enum witness_outcome stamp(env_t *env, const struct config *config, struct scratch *scratch, u64 now_ms)
{
	u64 time = swap64(now_ms) | SLOT_STAMP, number = now_ms / config->witness.interval;
	const struct stamp_key *key = &config->witness.keys[number % STAMP_KEYS];

	WITNESS_STEP(check_layout(env, scratch));
	WITNESS_STEP(find_slot(config, scratch));
	WITNESS_STEP(gather_message(env, scratch) && checksum_is_right(scratch) ? WITNESS_GO_ON : WITNESS_BAD_CHECKSUM);
	/* A key stamps only within its own interval, so a pipeline without its agent never uses a disclosed one. */
	if (unlikely(key->until != (number + 1) * config->witness.interval))
		return WITNESS_NO_KEY;
	set_message_time(scratch, time);
	hash_message(env, &key->hmac, &scratch->message);
	return fill_slot(env, scratch, time) ? WITNESS_STAMPED : WITNESS_BAD_LAYOUT;
}

/* For a verified packet with a hop-by-hop header. */
GLOBAL __attribute__((noinline)) int witness_packet(env_t *env, const struct config *config)
{
	struct scratch *scratch = env_scratch(env);
	enum witness_outcome outcome;
	u64 now_ms;

	if (!config || !scratch || !config->witness.interval || !has_signet_option(env, &scratch->job))
		return 0;
	now_ms = (scratch->job.now + config->wall_offset) / NS_PER_MS;
	outcome = stamp(env, config, scratch, now_ms);
	count_witnessed(env, &scratch->job, outcome);
	if (likely(outcome == WITNESS_STAMPED))
		count_witnessed(env, &scratch->job, queue_record(env, config, scratch, now_ms));
	return 0;
}

/* Comes before link state and admission, so that a recipient cannot void stamps by jamming its own link. */
INLINE enum reason witness(const struct packet *p)
{
	if (likely(p->scion[NEXT_HEADER_AT] != PROTOCOL_HOP_BY_HOP))
		return REASON_NONE;
	/* The witness works in scratch, and a burst keeps its jobs elsewhere. */
	if (p->in_burst) {
		if (!p->config->witness.interval || !has_signet_option(p->env, p->job))
			return REASON_NONE;
		env_scratch(p->env)->job = *p->job;
	}
	witness_packet(p->env, p->config);
	if (p->in_burst)
		p->job->change = env_scratch(p->env)->job.change;
	return REASON_NONE;
}
