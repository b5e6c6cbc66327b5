/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The interface to Rust of the guard's native build. Rust's view of this file is generated. */
#pragma once

#include "tables.h"

struct guard_caches {
	struct host_key_part keys[GUARD_CACHE_PARTS];
	struct guard_scratch scratch;
};

/* What BPF has in tries and hash maps, the caller keeps in `maps`. A lookup gives NULL for nothing. */
struct guard_env {
	const struct guard_config *config;
	struct guard_meters *meters;
	struct guard_counters *counters; /* GUARD_SLOTS of them */
	struct guard_caches *caches;
	u64 *replays;
	struct flow_set *flows;
	void *maps;
	const struct rule *(*longest_match)(void *maps, u32 trie, const struct trie_key *key);
	const struct aes_key *(*client_key)(void *maps, const struct client_key_id *id);
	u64 now; /* monotonic ns */
	u8 *data;
	u32 len;
	u32 replay_mask;
	u32 flow_sets;
	bool vector_aes;
	const struct block *head_mac; /* NULL, unless a burst has computed it for this request */
};

enum {
	GUARD_BURST = 32,
};

struct guard_burst_frame {
	u8 *data;
	u32 len;
	u8 action;
	u8 reason;
};

/* Leaves its reason in scratch. May shorten env->len. */
enum guard_action fulmar_guard_frame(struct guard_env *env);

/* Takes up to GUARD_BURST frames, with the result of doing so one by one. */
void fulmar_guard_burst(struct guard_env *env, struct guard_burst_frame *frames, u32 count);

/* NULL for a number that is no reason. */
const char *fulmar_guard_reason_name(u32 reason);
bool fulmar_guard_reason_refuses(u32 reason);
