/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The native build's interface to Rust. Rust's view of this file is generated. */
#pragma once

#include "tables.h"
#include "tap/tables.h"

enum native_limits {
	HEADROOM = 24, /* bytes before a frame that it may grow into, from IPv4 to IPv6 with a VLAN tag */
	BURST = 32,    /* frames that are worked on together */
};

/* What BPF keeps for each CPU, the native build keeps for each thread. */
struct caches {
	struct hop_cache_part hops[HOP_CACHE_PARTS];
	struct key_cache_part keys[KEY_CACHE_PARTS];
	struct guarantee_cache_part guarantees[GUARANTEE_CACHE_PARTS];
	struct scratch scratch;
	u8 outbox[BURST * (sizeof(struct stamp_note) + sizeof(struct verdict) + MAX_STAMPED_LEN)];
	struct sample samples[BURST]; /* the caller takes them after each call */
	u64 sample_count;
};

/* The agent's queue of the witness's records. */
struct native_records {
	const void *queue;
	bool (*push)(const void *queue, const u8 *record, u32 len);
	bool (*append)(const void *queue, const u8 *records, u32 len); /* for records that were found to fit */
	const u64 *bytes;
	u64 *shares; /* RECORD_SHARES of them */
};

struct native_env {
	const struct config *config;
	u64 *policer;			/* RESERVATION_IDS cells */
	struct link_state *link_states; /* LINK_SLOTS of them */
	struct link_counters *counters; /* LINK_SLOTS of them, written by this thread alone */
	u64 *glwp_words;		/* these two are NULL unless the configuration has GLWP */
	struct suspect *suspects;
	struct caches *caches;
	struct native_records records;
	u64 now; /* monotonic ns; the caller reads the clock, once for a batch */
	u8 *data;
	u32 len;
	u32 device;
	u32 sample_period; /* the packets of one reading of the clock are sampled all or none */
	bool hardware_aes;
	bool vector_aes;
	bool hardware_sha;
};

struct burst_frame {
	u8 *data;
	u32 len;
	u32 device; /* that it came by, and once it is forwarded, that it leaves by */
	u64 tag;    /* the caller's */
	struct verdict verdict;
};

/* Runs up to BURST Ethernet frames through the pipeline, with the result of doing so one by one. */
void fulmar_process_burst(struct native_env *env, struct burst_frame *frames, u32 count);

/* The next two leave their verdict in the job in scratch. */

/* Runs an Ethernet frame through the pipeline. May move env->data and change env->len. */
void fulmar_process_frame(struct native_env *env);

/* Runs the payload of a UDP datagram that arrived on a link through the pipeline. */
void fulmar_process_datagram(struct native_env *env, const struct tuple *tuple);

/* Admits and counts a SCION packet of `len` bytes that the agent wants to send on a link. */
bool fulmar_admit(struct native_env *env, u8 slot, u16 len, enum traffic_class class, enum traffic_type type);

/* What the agent needs to fill a configuration in the way the pipeline reads it. */
u32 fulmar_ingress_index(const struct config *config, const struct tuple *tuple);
u32 fulmar_host_bucket(const struct config *config, const struct address *address);
void fulmar_expand_key(struct aes_key *key, const struct block *raw);
void fulmar_expand_hop_key(struct aes_key *key, const struct block *raw);

bool fulmar_hardware_aes(void);
bool fulmar_vector_aes(void);
bool fulmar_hardware_sha(void);

/* NULL for a number that is no reason. */
const char *fulmar_reason_name(u32 reason);
const char *fulmar_witness_outcome_name(u32 outcome);
