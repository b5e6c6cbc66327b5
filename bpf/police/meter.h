/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * A meter is one 64-bit time: when all that it let through will have been paid for. Every limit in
 * the pipeline is one, shared by all CPUs, since a link's packets may all land on any of them.
 */
#pragma once

#include "tables.h"

/* Ticks wrap after two years. No backlog comes near this, so a meter further ahead is behind. */
#define METER_HORIZON (600 * NS_PER_S << TICK_BITS)

struct meter {
	u64 *cell;
	u64 seen;
	u64 now;
};

INLINE u64 bytes_cost(u64 bytes, u64 byte_cost)
{
	return bytes * byte_cost >> BYTE_COST_BITS;
}

INLINE struct meter meter_read(u64 *cell, u64 now_ns)
{
	return (struct meter){ cell, *(volatile u64 *)cell, now_ns << TICK_BITS };
}

INLINE bool meter_is_idle(struct meter meter)
{
	return meter.seen - meter.now > METER_HORIZON;
}

INLINE u64 meter_backlog(struct meter meter)
{
	return meter_is_idle(meter) ? 0 : meter.seen - meter.now;
}

/*
 * CPUs that race past a limit overshoot it by a packet each, but every one is charged, so the rate
 * stays exact. If the swap fails, another CPU has just brought the meter up to now.
 */
INLINE void meter_charge(struct meter meter, u64 cost)
{
	if (!meter_is_idle(meter) || !__sync_bool_compare_and_swap(meter.cell, meter.seen, meter.now + cost))
		__sync_fetch_and_add(meter.cell, cost);
}

/* Charges the meter if its backlog is under the limit, however large the cost. */
INLINE bool meter_admit(u64 *cell, u64 now_ns, u64 cost, u64 limit)
{
	struct meter meter = meter_read(cell, now_ns);

	if (meter_backlog(meter) >= limit)
		return false;
	meter_charge(meter, cost);
	return true;
}
