/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* Algorithm 1 of the Hummingbird paper: holds each reservation to its bandwidth. */
#pragma once

#include "packet.h"
#include "police/meter.h"

/* The most that an underlay adds to a packet. Uncharged, small packets would overfill a sold-out link. */
#define POLICED_OVERHEAD 90

INLINE bool police(const struct packet *p, u32 id, u32 bandwidth_code)
{
	u64 byte_cost = p->config->reservation_byte_cost[bandwidth_code];
	u64 cost = bytes_cost(p->verdict->len + POLICED_OVERHEAD, byte_cost);
	u64 *cell = env_policer_cell(p->env, id);
	struct meter meter;

	if (unlikely(!cell || !byte_cost))
		return false;
	meter = meter_read(cell, p->job->now);
	if (meter_backlog(meter) + cost > p->config->burst)
		return false;
	meter_charge(meter, cost);
	return true;
}
