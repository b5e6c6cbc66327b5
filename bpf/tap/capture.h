/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Capturing in XDP, for the router and the guard alike. Both rewrite a frame before its verdict is known, so a copy
 * waits beside them. The agent polls the queues, since waking it would cost more than the copy.
 */
#pragma once

#include "platform/bpf.h"
#include "tap/tables.h"

/* A variable and not a declared map, so that reading it takes no lookup. A new program starts with it off. */
volatile struct tap_switch tap SEC(".data.tap");

struct kept_frame {
	struct arrival arrival;
	u8 bytes[MAX_PACKET_LEN];
};

struct {
	ARRAY(PERCPU_ARRAY, struct kept_frame, 1, 0);
} kept_frames SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, CAPTURE_QUEUE_BYTES);
} tap_capture SEC(".maps");

struct {
	ARRAY(ARRAY, u64, TAP_QUEUES, 0);
} tap_missed SEC(".maps");

INLINE bool tap_has_lapsed(u64 now)
{
	if (now < tap.until)
		return false;
	tap.capture = 0;
	tap.sample_period = 0;
	return true;
}

INLINE void tap_output(void *ring, enum tap_queue queue, void *record, u64 len)
{
	u64 *missed;

	if (!bpf_ringbuf_output(ring, record, len, BPF_RB_NO_WAKEUP))
		return;
	missed = lookup(&tap_missed, queue);
	if (missed)
		__sync_fetch_and_add(missed, 1);
}

GLOBAL int keep_arrival(struct xdp_md *ctx)
{
	struct kept_frame *frame = lookup(&kept_frames, 0);
	u32 device = tap.device, snap_len = tap.snap_len;
	struct arrival *arrival;

	if (!frame)
		return 0;
	arrival = &frame->arrival;
	arrival->capture = 0;
	arrival->time = bpf_ktime_get_ns();
	arrival->device = ctx->ingress_ifindex;
	if (tap_has_lapsed(arrival->time) || (device && device != arrival->device))
		return 0;
	arrival->len = frame_len(ctx);
	arrival->kept = arrival->len < snap_len ? arrival->len : snap_len;
	if (frame_read_packet(ctx, 0, frame->bytes, arrival->kept))
		arrival->capture = tap.capture;
	return 0;
}

INLINE bool is_wanted(const struct outcome *outcome)
{
	u32 from = tap.from, to = tap.to;
	u64 action = outcome->action;

	OPAQUE(action);
	return action < TAP_ACTIONS && tap.wanted[action] >> outcome->reason % TAP_REASONS & 1 &&
	       (from == ANY_LINK || from == outcome->from) && (to == ANY_LINK || to == outcome->to);
}

/* Queues the frame that was kept, unless the capture began after it arrived or does not want it. */
GLOBAL int capture_arrival(const struct outcome *outcome)
{
	struct kept_frame *frame = lookup(&kept_frames, 0);
	u64 kept;

	if (!outcome || !frame || !frame->arrival.capture)
		return 0;
	kept = frame->arrival.kept;
	OPAQUE(kept);
	if (kept <= MAX_PACKET_LEN && is_wanted(outcome)) {
		frame->arrival.outcome = *outcome;
		tap_output(&tap_capture, TAP_CAPTURE, frame, sizeof(frame->arrival) + kept);
	}
	frame->arrival.capture = 0;
	return 0;
}
