/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A packet on its way through the pipeline, and bounded access to its bytes. */
#pragma once

#include "tables.h"

/* Runs a step, and ends the caller with the step's reason if it gave one. */
#define STEP(call)                                        \
	do {                                              \
		enum reason step_reason = (call);         \
		if (unlikely(step_reason != REASON_NONE)) \
			return step_reason;               \
		FORGET();                                 \
	} while (0)

enum {
	LINE = 4,
	MAX_HEADER_LEN = 255 * LINE,
	MAX_UNDERLAY_LEN = 62,
};

/* The routing stage's view of a packet. Its steps are all inlined, so this lives in registers. */
struct packet {
	env_t *env;
	const struct config *config;
	const struct link *from;
	struct job *job;
	struct verdict *verdict; /* these three are the job's */
	struct path *path;
	struct marks *marks;
	u8 *scion; /* the common header */
	u8 *end;   /* of what can be reached by pointer */
	u8 *meta_at;
	u8 *info_at;
	u8 *hop_at;
};

#define get16(at)	 (*(const packet_u16 *)(at))
#define get32(at)	 (*(const packet_u32 *)(at))
#define get64(at)	 (*(const packet_u64 *)(at))
#define set16(at, value) (*(packet_u16 *)(at) = (value))
#define set32(at, value) (*(packet_u32 *)(at) = (value))
#define set64(at, value) (*(packet_u64 *)(at) = (value))

/* Points `at` to `size` bytes of the SCION header, if they are there. */
INLINE bool header_bytes(const struct packet *p, u64 offset, u32 size, u8 **at)
{
	OPAQUE(offset);
	if (unlikely(offset > MAX_HEADER_LEN))
		return false;
	*at = p->scion + offset;
	OPAQUE(*at);
	return likely(*at + size <= p->end);
}

/* Writes into the SCION packet go through these, which keep the underlay's checksum computable. */
INLINE void rewrite16(struct packet *p, u8 *at, u16 value)
{
	p->job->change += (u64)(u16)~get16(at) + value;
	set16(at, value);
}

INLINE void rewrite32(struct packet *p, u8 *at, u32 value)
{
	p->job->change += (u64)~get32(at) + value;
	set32(at, value);
}

/* Adds one to a counter of the link that the packet arrived on. */
#define COUNT(p, counter)                                                                         \
	do {                                                                                      \
		struct link_counters *link_counters = env_counters((p)->env, (p)->verdict->from); \
		if (link_counters)                                                                \
			link_counters->counter++;                                                 \
	} while (0)

INLINE u64 wall_time(const struct packet *p)
{
	return p->job->now + p->config->wall_offset;
}

INLINE bool from_outside(const struct packet *p)
{
	return p->from->kind == LINK_EXTERNAL;
}

#define IPV4_MAPPED_PREFIX 0xffff0000ULL

INLINE struct address ipv4_address(u32 address)
{
	return (struct address){ { 0, (u64)address << 32 | IPV4_MAPPED_PREFIX } };
}

INLINE struct address ipv6_address(const u8 *at)
{
	return (struct address){ { get64(at), get64(at + 8) } };
}

INLINE bool is_ipv4(const struct address *address)
{
	return address->word[0] == 0 && (u32)address->word[1] == IPV4_MAPPED_PREFIX;
}

INLINE u64 address_difference(const struct address *a, const struct address *b)
{
	return (a->word[0] ^ b->word[0]) | (a->word[1] ^ b->word[1]);
}
