/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The entry points in the kernel: XDP, and tc for what the kernel sends. */
#include "platform/xdp.h"

#include <linux/pkt_cls.h>

#include "bfd.h"
#include "egress.h"
#include "pipeline.h"
#include "spread.h"
#include "steer.h"
#include "tap/router.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define RING(bytes)                         \
	__uint(type, BPF_MAP_TYPE_RINGBUF); \
	__uint(max_entries, bytes)

struct {
	RING(1 << 17);
} queue_bfd SEC(".maps");

struct {
	RING(1 << 21);
} queue_priority SEC(".maps");

struct {
	RING(1 << 19);
} queue_one_hop SEC(".maps");

struct {
	RING(1 << 21);
} queue_other SEC(".maps");

struct {
	RING(1 << 19);
} queue_reply SEC(".maps");

/* A device runs one XDP program, so a guard on one of the router's devices runs behind the router. */
#define MAX_GUARDED_DEVICES 256

struct {
	ARRAY(PROG_ARRAY, u32, MAX_GUARDED_DEVICES, 0);
} guards SEC(".maps");

/* From a device's index to its place in `guards`. */
struct {
	ARRAY(HASH, u32, MAX_GUARDED_DEVICES, 0);
} guard_slots SEC(".maps");

/* What is not the router's goes to the device's guard, or without one to the kernel. */
INLINE int pass_on(struct xdp_md *ctx)
{
	const u32 *slot = lookup(&guard_slots, ctx->ingress_ifindex);

	if (slot)
		bpf_tail_call(ctx, &guards, *slot);
	return XDP_PASS;
}

/* Copies the verdict and the SCION packet, as far as it was rewritten, to the agent. */
GLOBAL int hand_over(struct xdp_md *ctx, const struct verdict *verdict, u32 offset)
{
	struct scratch *record = env_scratch(ctx);
	void *ring;
	u64 len;

	if (!verdict || !record)
		return 0;
	switch (verdict->queue) {
	case QUEUE_BFD:
		ring = &queue_bfd;
		break;
	case QUEUE_PRIORITY:
		ring = &queue_priority;
		break;
	case QUEUE_ONE_HOP:
		ring = &queue_one_hop;
		break;
	case QUEUE_BEST_EFFORT:
		ring = &queue_other;
		break;
	default:
		ring = &queue_reply;
	}
	record->verdict = *verdict;
	len = verdict->len;
	OPAQUE(len);
	if (len > MAX_PACKET_LEN || !frame_read_packet(ctx, offset, record->packet, len) ||
	    bpf_ringbuf_output(ring, &record->verdict, sizeof(*verdict) + len, 0))
		count_shed(ctx, verdict);
	return 0;
}

SEC("xdp.frags")
int fulmar(struct xdp_md *ctx)
{
	const struct config *config = env_config(ctx);
	struct scratch *scratch = env_scratch(ctx);
	struct job *job;

	if (!config || !scratch)
		return pass_on(ctx);
	job = &scratch->job;
	if (steering && steer(ctx, config, job))
		return XDP_REDIRECT;
	if (spread_count && spread(ctx, config, job))
		return XDP_REDIRECT;
	process_tapped_frame(ctx, config, job);
	if (tracing) {
		struct trace *traced = lookup(&trace, 0);

		if (traced)
			traced->verdict = job->verdict;
	}

	if (unlikely(job->verdict.action != ACTION_FORWARD)) {
		if (job->verdict.action != ACTION_AGENT)
			return job->verdict.action == ACTION_PASS ? pass_on(ctx) : XDP_DROP;
		hand_over(ctx, &job->verdict, job->offset);
		if (job->verdict.reason != REASON_BFD || !stand_in_for_agent(ctx, config, job))
			return XDP_DROP;
	}
	return job->device == ctx->ingress_ifindex ? XDP_TX : (int)bpf_redirect(job->device, 0);
}

/* The pipeline on the CPU that `spread` chose. Here the kernel offers neither XDP_TX nor a call to the guard. */
SEC("xdp.frags/cpumap")
int fulmar_spread(struct xdp_md *ctx)
{
	const struct config *config = env_config(ctx);
	struct scratch *scratch = env_scratch(ctx);
	struct job *job;

	if (!config || !scratch)
		return XDP_DROP;
	job = &scratch->job;
	process_tapped_frame(ctx, config, job);
	if (likely(job->verdict.action == ACTION_FORWARD))
		return (int)bpf_redirect(job->device, 0);
	if (job->verdict.action == ACTION_AGENT)
		hand_over(ctx, &job->verdict, job->offset);
	/* A frame whose link has gone since `spread` saw it must not reach the kernel round the guard. */
	return XDP_DROP;
}

SEC("classifier")
int fulmar_egress(struct __sk_buff *skb)
{
	const struct config *config = env_config(NULL);

	return !config || admit_from_kernel(skb, config) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}
