/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The harness of `fulmar bench`. A test run repeats a program on one buffer, and the pipeline rewrites
 * it, so this copies the next template over the frame and tail-calls the program under test.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "base.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define FRAME_LEN     172
#define MAX_FRAME_LEN 512

struct frame {
	u64 words[FRAME_LEN / sizeof(u64)];
	u32 tail[2];
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, struct frame);
	__uint(max_entries, 1); /* set at load time */
} templates SEC(".maps");

/* Frames of any other length. They are apart so that many of the usual ones take no more of the CPU's caches. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, u32);
	__type(value, u8[MAX_FRAME_LEN]);
	__uint(max_entries, 1); /* set at load time */
} other_templates SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__type(key, u32);
	__type(value, u32);
	__uint(max_entries, 1);
} subject SEC(".maps");

const volatile u32 template_count = 1;
const volatile u32 other_len = MAX_FRAME_LEN;
u32 cursor;

SEC("xdp.frags")
int replay(struct xdp_md *ctx)
{
	u32 index = cursor;
	const struct frame *template = bpf_map_lookup_elem(&templates, &index);
	struct frame *frame;

	/* The guard takes a trailer off. Growing the frame again counts as its cost. */
	if (unlikely((u8 *)(long)ctx->data + FRAME_LEN > (u8 *)(long)ctx->data_end))
		bpf_xdp_adjust_tail(ctx, FRAME_LEN - (int)bpf_xdp_get_buff_len(ctx));
	frame = (struct frame *)(long)ctx->data;
	if (!template || (u8 *)frame + FRAME_LEN > (u8 *)(long)ctx->data_end)
		return XDP_ABORTED;
	cursor = index + 1 < template_count ? index + 1 : 0;
	__builtin_memcpy(frame, template, FRAME_LEN);
	bpf_tail_call(ctx, &subject, 0);
	return XDP_ABORTED;
}

SEC("xdp.frags")
int replay_other(struct xdp_md *ctx)
{
	u32 index = cursor;
	void *template = bpf_map_lookup_elem(&other_templates, &index);

	if (!template || bpf_xdp_store_bytes(ctx, 0, template, other_len))
		return XDP_ABORTED;
	cursor = index + 1 < template_count ? index + 1 : 0;
	bpf_tail_call(ctx, &subject, 0);
	return XDP_ABORTED;
}

SEC("xdp.frags")
int empty(struct xdp_md *ctx)
{
	return XDP_DROP;
}
