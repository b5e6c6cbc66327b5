/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The guard's maps in the BPF build. No accessor reads `env`, so tc passes NULL. piskes/memory.h is its twin. */
#pragma once

#include "piskes/tables.h"
#include "platform/bpf.h"

#define TABLE(kind, key_type, value_type, count, flags) \
	__uint(type, BPF_MAP_TYPE_##kind);              \
	__uint(key_size, sizeof(key_type));             \
	__uint(value_size, sizeof(value_type));         \
	__uint(max_entries, count);                     \
	__uint(map_flags, flags)

struct guard_snapshot_map {
	ARRAY(ARRAY, struct guard_config, 1, 0);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, u32);
	__uint(max_entries, 1);
	__array(values, struct guard_snapshot_map);
} guard_snapshot SEC(".maps");

struct trie_map {
	TABLE(LPM_TRIE, struct trie_key, struct rule, 1, BPF_F_NO_PREALLOC);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__type(key, u32);
	__uint(max_entries, TRIE_COUNT);
	__array(values, struct trie_map);
} guard_tries SEC(".maps");

struct {
	ARRAY(ARRAY, struct guard_meters, 1, 0);
} guard_meters SEC(".maps");

/* The sizes of the next four are set at load time. */
struct {
	ARRAY(ARRAY, u64, 1, 0);
} guard_replays SEC(".maps");

struct {
	ARRAY(ARRAY, struct flow_set, 1, BPF_F_MMAPABLE); /* which aligns it */
} guard_flows SEC(".maps");

struct {
	TABLE(LRU_HASH, struct flow, struct flow_note, 1, 0);
} unsigned_flows SEC(".maps");

struct {
	TABLE(HASH, struct client_key_id, struct aes_key, 1, BPF_F_NO_PREALLOC);
} client_keys SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct guard_counters, GUARD_SLOTS, 0);
} guard_counters SEC(".maps");

/* The agent's note of which service has each slot. The two slots of no service keep the hash keys. */
struct {
	ARRAY(ARRAY, u64[3], GUARD_SLOTS, 0);
} service_slots SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct host_key_part, GUARD_CACHE_PARTS, 0);
} host_keys SEC(".maps");

struct {
	ARRAY(PERCPU_ARRAY, struct guard_scratch, 1, 0);
} guard_scratch SEC(".maps");

/* The replay filter's words for each second, less one. */
const volatile u32 replay_mask = 0;
const volatile u32 flow_sets = 1;

/* NULL until the agent has configured the program. */
INLINE const struct guard_config *env_guard_config(env_t *env)
{
	void *map = lookup(&guard_snapshot, 0);

	return map ? lookup(map, 0) : NULL;
}

INLINE const struct rule *env_longest_match(env_t *env, enum trie trie, const struct trie_key *key)
{
	void *map = lookup(&guard_tries, trie);

	return map ? bpf_map_lookup_elem(map, key) : NULL;
}

#define env_now(env)		      bpf_ktime_get_ns()
#define env_guard_scratch(env)	      ((struct guard_scratch *)lookup(&guard_scratch, 0))
#define env_guard_meters(env)	      ((struct guard_meters *)lookup(&guard_meters, 0))
#define env_guard_counters(env, slot) ((struct guard_counters *)lookup(&guard_counters, slot))
#define env_host_keys(env, part)      ((struct host_key_part *)lookup(&host_keys, part))
#define env_replay_mask(env)	      replay_mask
#define env_replay_cell(env, index)   ((u64 *)lookup(&guard_replays, index))
#define env_client_key(env, id)	      ((const struct aes_key *)bpf_map_lookup_elem(&client_keys, id))
#define env_flow_sets(env)	      flow_sets
#define env_flow_set(env, index)      ((struct flow_set *)lookup(&guard_flows, index))
#define env_unsigned_flow(env, flow)  ((struct flow_note *)bpf_map_lookup_elem(&unsigned_flows, flow))

/* BPF has no such instruction. */
#define PREFETCH(address) ((void)0)
