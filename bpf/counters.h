/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Counting what arrives on a link and what leaves by it. */
#pragma once

#include "tables.h"

/* Upstream's size classes: under 64 bytes, then one for each power of two, then 8,192 and more. */
static const u8 size_classes[128] = {
	[1] = 1, [2 ... 3] = 2, [4 ... 7] = 3, [8 ... 15] = 4, [16 ... 31] = 5, [32 ... 63] = 6, [64 ... 127] = 7,
};

INLINE u64 size_class(u64 len)
{
	u64 class;

	len /= 64;
	OPAQUE(len);
	if (unlikely(len >= sizeof(size_classes)))
		return SIZE_CLASSES - 1;
	class = size_classes[len];
	OPAQUE(class);
	return class % (SIZE_CLASSES - 1);
}

INLINE void count_traffic(struct traffic *traffic, u32 len)
{
	traffic->packets++;
	traffic->bytes += len;
}

INLINE void count_sent(struct link_counters *counters, u64 type, u32 len, bool priority)
{
	OPAQUE(type);
	if (likely(type < TRAFFIC_TYPES))
		count_traffic(&counters->sent[type][size_class(len)], len);
	counters->priority += priority;
}

INLINE struct link_counters *count_reason(env_t *env, const struct verdict *verdict)
{
	struct link_counters *counters = env_counters(env, verdict->from);

	if (likely(counters))
		counters->reasons[verdict->reason % REASON_SLOTS]++;
	return counters;
}

INLINE struct link_counters *count_received(env_t *env, const struct verdict *verdict)
{
	struct link_counters *counters = count_reason(env, verdict);

	if (likely(counters))
		count_traffic(&counters->received[size_class(verdict->len)], verdict->len);
	return counters;
}

INLINE void count_diverted(env_t *env, const struct verdict *verdict)
{
	struct link_counters *counters =
		verdict->action == ACTION_PASS ? count_reason(env, verdict) : count_received(env, verdict);

	if (counters && verdict->reason == REASON_LINK_FULL)
		counters->congested[size_class(verdict->len)]++;
	else if (counters && verdict->reason > REASON_LINK_FULL && verdict->reason <= REASON_LINK_DOWN)
		counters->invalid[size_class(verdict->len)]++;
}

INLINE void count_shed(env_t *env, const struct verdict *verdict)
{
	struct link_counters *counters = env_counters(env, verdict->from);

	if (counters)
		counters->shed[size_class(verdict->len)]++;
}
