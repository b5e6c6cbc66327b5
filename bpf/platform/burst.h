/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native platform for a burst, whose packets share their visits to what other CPUs write. */
#pragma once

#include "platform/native.h"

#include "police/meter.h"

/* The most link time that a thread admits before the others see it, and so its overshoot of a threshold. */
#define MAX_TAB (10000ULL << TICK_BITS)

/* The guarantees of a burst wait for the duplicate filter's memory together. */
#define POLICES_LATER true

struct burst_env {
	struct native_env native;
	/* What has been admitted to a link's virtual queue, and not yet charged. */
	u64 *queue;
	u64 tab;
	u32 outbox_len;
	const struct burst_frame *frame; /* in hand */
	struct deferred_stamps *deferred;
};

#define burst_of(env) ((struct burst_env *)(env))

INLINE void settle_tab(struct burst_env *burst)
{
	if (burst->tab)
		meter_charge(meter_read(burst->queue, burst->native.now), burst->tab);
	burst->tab = 0;
}

/* As meter_admit, with one atomic operation for a run of packets to a fast link. */
INLINE bool admit_on_tab(struct burst_env *burst, u64 *queue, u64 now, u64 cost, u64 limit)
{
	if (unlikely(queue != burst->queue)) {
		settle_tab(burst);
		burst->queue = queue;
	}
	if (meter_backlog(meter_read(queue, now)) + burst->tab >= limit)
		return false;
	burst->tab += cost;
	if (unlikely(burst->tab > MAX_TAB))
		settle_tab(burst);
	return true;
}

#define env_admit_to_queue(env, ...) admit_on_tab(burst_of(env), __VA_ARGS__)

/* The witness's records wait in the outbox, and go to the agent together. */
#undef env_record_bytes
#undef env_push_record
#define env_record_bytes(env)		  (*(const volatile u64 *)(env)->records.bytes + burst_of(env)->outbox_len)
#define env_push_record(env, record, len) post_record(env, record, len)

INLINE bool post_record(env_t *env, const void *record, u32 len)
{
	if (env_record_bytes(env) + len > RECORD_QUEUE_BYTES)
		return false;
	__builtin_memcpy(env->caches->outbox + burst_of(env)->outbox_len, record, len);
	burst_of(env)->outbox_len += len;
	return true;
}

INLINE void end_burst(struct burst_env *burst)
{
	const struct native_records *records = &burst->native.records;

	settle_tab(burst);
	if (burst->outbox_len)
		records->append(records->queue, burst->native.caches->outbox, burst->outbox_len);
}
