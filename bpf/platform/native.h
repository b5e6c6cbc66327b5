/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The router's tables in the native build. platform/xdp.h is its twin. */
#pragma once

#include "../native.h"

typedef struct native_env env_t;

#include "platform/cpu.h"

#define env_config(env)		  ((env)->config)
#define env_policer_cell(env, id) (&(env)->policer[id])
#define env_link_state(env, slot) (&(env)->link_states[slot])
#define env_counters(env, slot)	  (&(env)->counters[slot])
#define env_hop_cache(env, part)  (&(env)->caches->hops[part])
#define env_key_cache(env, part)  (&(env)->caches->keys[part])
#define env_scratch(env)	  (&(env)->caches->scratch)
#define env_now(env)		  ((env)->now)
#define env_device(env)		  ((env)->device)

#define env_glwp_word(env, index)      (&(env)->glwp_words[index])
#define env_suspect(env, place)	       (&(env)->suspects[place])
#define env_guarantee_cache(env, part) (&(env)->caches->guarantees[part])

#define env_record_bytes(env)		  (*(const volatile u64 *)(env)->records.bytes)
#define env_record_share(env, share)	  (&(env)->records.shares[share])
#define env_push_record(env, record, len) ((env)->records.push((env)->records.queue, (const u8 *)(record), len))
