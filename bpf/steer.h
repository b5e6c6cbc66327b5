/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The first stage under the AF_XDP engine: a link's frames go to the agent's socket on their queue.
 * Whatever it leaves goes through the pipeline in the kernel. A socket leaves its map as it closes,
 * so that is everything once the agent has died.
 */
#pragma once

#include "pipeline.h"

#define MAX_SOCKETS 1024

/* Set at load time. When it is off, the verifier removes the stage. */
const volatile u8 steering = false;

/* The agent's twin is in engine/afxdp/steering.rs. */
struct socket_place {
	u32 index;   /* in `sockets` */
	u32 max_len; /* of a frame that fits its buffers */
};

struct {
	ARRAY(XSKMAP, u32, MAX_SOCKETS, 0);
} sockets SEC(".maps");

/* By a device's index in the upper half, and a queue's in the lower. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, u64);
	__type(value, struct socket_place);
	__uint(max_entries, MAX_SOCKETS);
	__uint(map_flags, BPF_F_NO_PREALLOC);
} socket_places SEC(".maps");

/* BFD keeps its own way to the agent, which no flood of data can fill. */
INLINE bool carries_bfd(env_t *env, const struct job *job)
{
	const u32 next_header_at = 4;
	u64 offset = job->offset;
	const u8 *next_header;

	OPAQUE(offset);
	if (offset > MAX_UNDERLAY_LEN)
		return false;
	next_header = frame_start(env) + offset + next_header_at;
	OPAQUE(next_header);
	return next_header + 1 <= frame_end(env) && *next_header == PROTOCOL_BFD;
}

/* Returns whether the frame is bound for a socket, which XDP_REDIRECT then completes. */
GLOBAL int steer(env_t *env, const struct config *config, struct job *job)
{
	const struct socket_place *place;
	u64 queue, len;

	if (!steering || !config || !job)
		return false;
	queue = (u64)env->ingress_ifindex << 32 | env->rx_queue_index;
	place = bpf_map_lookup_elem(&socket_places, &queue);
	len = frame_end(env) - frame_start(env);
	/* Linux 6.1 cannot give a socket a frame that is in several pieces. */
	if (!place || len > place->max_len || len != frame_len(env))
		return false;
	return parse_underlay(env, config, job) == REASON_NONE && !carries_bfd(env, job) &&
	       bpf_redirect_map(&sockets, place->index, 0) == XDP_REDIRECT;
}
