/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The XDP programs of the end-to-end benchmark: the tester's, and those of the cheapest possible routers. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The shortest frame. Longer ones differ from each other only in this many bytes. */
#define HEAD_LEN 172

/* With no traffic source to run dry, this is what bounds the load in count. */
#define MAX_FRAMES_PER_CPU (1ULL << 30)

/* Whole words, or clang would copy a byte at a time. */
struct frame {
	__u64 words[HEAD_LEN / 8];
	__u32 tail;
};

/* The loader sets the size of the map and this count. */
const volatile __u32 frame_count = 1;
const volatile __u32 frame_len = HEAD_LEN;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct frame);
} frames SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} arrivals SEC(".maps");

/* When the last probe came out of the router, on the monotonic clock. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} probed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} sockets SEC(".maps");

/* scripts/rig.bash numbers the two devices of each namespace so that they differ in the lowest bit. */
static __always_inline int to_other_device(const struct xdp_md *ctx)
{
	return (int)bpf_redirect(ctx->ingress_ifindex ^ 1, 0);
}

/* Counts a frame that the router forwarded, and sends it in again as the next fresh one. */
SEC("xdp")
int recycle(struct xdp_md *ctx)
{
	struct frame *frame = (void *)(long)ctx->data;
	const struct frame *fresh;
	__u32 index = 0;
	__u64 *count;

	if ((char *)frame + HEAD_LEN > (char *)(long)ctx->data_end || ctx->data_end - ctx->data != frame_len)
		return XDP_PASS;
	count = bpf_map_lookup_elem(&arrivals, &index);
	if (!count || *count >= MAX_FRAMES_PER_CPU)
		return XDP_DROP;
	index = (__u32)++ * count % frame_count;
	fresh = bpf_map_lookup_elem(&frames, &index);
	if (!fresh)
		return XDP_DROP;
	__builtin_memcpy(frame, fresh, HEAD_LEN);
	return to_other_device(ctx);
}

SEC("xdp")
int time_probe(struct xdp_md *ctx)
{
	__u64 now = bpf_ktime_get_ns();
	__u32 index = 0;

	if (ctx->data_end - ctx->data != frame_len)
		return XDP_PASS;
	bpf_map_update_elem(&probed, &index, &now, BPF_ANY);
	return XDP_DROP;
}

/* For bare_afxdp.c. */
SEC("xdp")
int to_socket(struct xdp_md *ctx)
{
	return (int)bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_DROP);
}

SEC("xdp")
int bare_redirect(struct xdp_md *ctx)
{
	return to_other_device(ctx);
}
