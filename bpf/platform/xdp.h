/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The router's maps in the XDP build. platform/native.h is its twin. */
#pragma once

#include "platform/bpf.h"

struct snapshot_map {
	ARRAY(ARRAY, struct config, 1, 0);
};

/* The kernel swaps an inner map atomically and frees the old one after its last reader. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, u32);
	__uint(max_entries, 1);
	__array(values, struct snapshot_map);
} snapshot SEC(".maps");

struct {
	ARRAY(ARRAY, u64, RESERVATION_IDS, BPF_F_MMAPABLE);
} policer SEC(".maps");

struct {
	ARRAY(ARRAY, struct link_state, LINK_SLOTS, BPF_F_MMAPABLE);
} link_states SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct link_counters, LINK_SLOTS, 0);
} cpu_counters SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct hop_cache_part, HOP_CACHE_PARTS, 0);
} hop_cache SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct key_cache_part, KEY_CACHE_PARTS, 0);
} key_cache SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct scratch, 1, 0);
} cpu_scratch SEC(".maps");

/* Only the agent's threads write these. They are pinned with the rest so that the sums never fall. */
struct {
	ARRAY(ARRAY, struct link_counters, AGENT_THREADS *LINK_SLOTS, BPF_F_MMAPABLE);
} agent_counters SEC(".maps");

struct {
	ARRAY(ARRAY, struct trace, 1, 0);
} trace SEC(".maps");

/* The witness's records, and how many bytes of them each share of source ASes is charged for. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RECORD_QUEUE_BYTES);
} records SEC(".maps");

struct {
	ARRAY(ARRAY, u64, RECORD_SHARES, BPF_F_MMAPABLE);
} record_shares SEC(".maps");

/* GLWP's monitor, filter and cache. They get their sizes at load time, if it is on. */
struct {
	ARRAY(ARRAY, u64, 1, BPF_F_MMAPABLE);
} glwp_words SEC(".maps");

struct {
	ARRAY(ARRAY, struct suspect, 1, BPF_F_MMAPABLE);
} glwp_suspects SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct guarantee_cache_part, 1, 0);
} glwp_cache SEC(".maps");

/* Set at load time. When it is off, the verifier removes what it guards. */
const volatile u8 tracing = false;

/* NULL until the agent has configured the program. */
INLINE const struct config *env_config(env_t *env)
{
	void *map = lookup(&snapshot, 0);

	return map ? lookup(map, 0) : NULL;
}

INLINE u64 env_now(env_t *env)
{
	const struct trace *staged = tracing ? lookup(&trace, 0) : NULL;

	return staged ? staged->now : bpf_ktime_get_ns();
}

#define env_policer_cell(env, id) ((u64 *)lookup(&policer, id))
#define env_link_state(env, slot) ((struct link_state *)lookup(&link_states, slot))
#define env_counters(env, slot)	  ((struct link_counters *)lookup(&cpu_counters, slot))
#define env_hop_cache(env, part)  ((struct hop_cache_part *)lookup(&hop_cache, part))
#define env_key_cache(env, part)  ((struct key_cache_part *)lookup(&key_cache, part))
#define env_scratch(env)	  ((struct scratch *)lookup(&cpu_scratch, 0))
#define env_device(env)		  ((env)->ingress_ifindex)

#define env_glwp_word(env, index)      ((u64 *)lookup(&glwp_words, index))
#define env_suspect(env, place)	       ((struct suspect *)lookup(&glwp_suspects, place))
#define env_guarantee_cache(env, part) ((struct guarantee_cache_part *)lookup(&glwp_cache, part))

#define env_record_bytes(env)		  bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA)
#define env_record_share(env, share)	  ((u64 *)lookup(&record_shares, share))
#define env_push_record(env, record, len) (bpf_ringbuf_output(&records, record, len, 0) == 0)
