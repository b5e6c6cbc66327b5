/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* A packet on its way through the pipeline, and bounded access to its bytes. */
#pragma once

#include "ip.h"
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
	MAX_UNDERLAY_LEN = UNDERLAY6_LEN + VLAN_LEN,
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
	/* A burst has read the flyover and computed its MAC beforehand, and the first hop field's under the current
	 * key. */
	bool in_burst;
	u64 hop_mac;
};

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
