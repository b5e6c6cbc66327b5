/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The guard's tables in the native build. It signs nothing, so no flow went unsigned. piskes/maps.h is its twin. */
#pragma once

#include "piskes/native.h"

typedef struct guard_env env_t;

#include "platform/cpu.h"

#define env_now(env)			  ((env)->now)
#define env_head_mac(env)		  ((env)->head_mac)
#define env_guard_meters(env)		  ((env)->meters)
#define env_guard_counters(env, slot)	  (&(env)->counters[slot])
#define env_host_keys(env, part)	  (&(env)->caches->keys[part])
#define env_replay_mask(env)		  ((env)->replay_mask)
#define env_replay_cell(env, index)	  (&(env)->replays[index])
#define env_longest_match(env, trie, key) ((env)->longest_match((env)->maps, trie, key))
#define env_client_key(env, id)		  ((env)->client_key((env)->maps, id))
#define env_flow_sets(env)		  ((env)->flow_sets)
#define env_flow_set(env, index)	  (&(env)->flows[index])
#define env_unsigned_flow(env, flow)	  ((void)(flow), NULL)

#define PREFETCH(address) __builtin_prefetch(address, 1)
