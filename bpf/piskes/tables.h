/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The tables that the guard, the signer and the agent share. Rust's view of this file is generated. */
#pragma once

#include "../tables.h"
#include "reasons.h"

enum guard_limits {
	GUARD_SLOTS = 64, /* of counters: one for each service, and these two */
	GUARD_NO_SERVICE = 0,
	GUARD_SIGNER = GUARD_SLOTS - 1,
	GUARD_REASON_SLOTS = 64,
	GUARD_SECRETS = 4, /* by epoch */
	GUARD_BUCKET_BITS = 16,
	GUARD_CACHE_PARTS = 16,
	GUARD_CACHE_SLOTS = 128,
	GUARD_EPOCH_SECONDS = 86400,
	GUARD_FLOW_SECONDS = 120,
	FLOW_WAYS = 5,
};

_Static_assert((int)GUARD_REASON_COUNT <= (int)GUARD_REASON_SLOTS, "the counters have no room for this reason");

enum guard_action {
	GUARD_DISCARD,
	GUARD_DELIVER,
	GUARD_ANSWER, /* the frame has become a reply to its sender */
};

/* ---- The wire. ---- */

#define TRAILER_MAGIC 0x314b5350 /* "PSK1", as it lies in memory */
#define STAMP_REPLY   (1ULL << 63)
#define STAMP_COVERED (1ULL << 62)
#define STAMP_TIME    (STAMP_COVERED - 1)

/* The last bytes of a signed UDP payload, in network order. */
struct trailer {
	u32 magic;
	u32 client_as;
	u64 stamp;
	struct block tag;
};

/* ---- Configuration: a snapshot that never changes, and two tries. The agent replaces each whole. ---- */

/* In ticks. A cost of zero is no limit. */
struct rate {
	u64 cost;
	u64 burst;
};

enum unsigned_policy {
	UNSIGNED_PASS,
	UNSIGNED_LIMIT,
	UNSIGNED_DROP,
};

struct service {
	struct address network;
	struct address mask;
	struct rate per_prefix; /* of unsigned packets */
	struct rate in_all;
	struct rate per_as; /* of verified ones, unless a rule names the AS */
	u8 used;
	u8 next; /* the slot of the next service on the same port, whose prefix is no longer */
	u8 ipv6;
	u8 unsigned_policy;
	u8 report_only;
	u8 require_covered;
	u8 sign_replies;
	u8 dns;	      /* an unsigned query past its limit earns a truncated reply */
	u8 dns_proxy; /* the proxy listens here, and verifies queries with the EDNS option */
	u8 scopes;    /* a bit for each scope in which it has rules */
	u8 unused[6];
};

/* An epoch is named by its number: Unix seconds / GUARD_EPOCH_SECONDS. */
struct epoch_secret {
	struct aes_key key;
	u32 epoch;
	u32 valid;
};

struct guard_config {
	u64 wall_offset; /* Unix time less monotonic time, in ns, modulo 2^64 */
	u64 signer_wall_offset;
	u64 window;	/* ns that a stamp may be off */
	u64 generation; /* of the secrets and the owners; cache entries of another one are void */
	u64 hash_key[5];
	u32 signer_as; /* network order */
	u8 has_destinations;
	u8 has_owners;
	u8 unused[2];
	struct epoch_secret secrets[GUARD_SECRETS];
	struct service services[GUARD_SLOTS];
	u8 ports[1 << 16]; /* by port in network order: the slot of the first service */
};

enum trie {
	TRIE_RULES,
	TRIE_OWNERS, /* the scope is an AS in network order; under zero lies all that any ROA covers */
	TRIE_COUNT,
};

/* The low byte of a scope in TRIE_RULES. Above it is the service's slot, or the destination's port. */
enum scope {
	SCOPE_SOURCE,
	SCOPE_AS, /* the address begins with the AS */
	SCOPE_EXEMPT,
	SCOPE_DESTINATION,     /* the port is in network order; zero is any */
	SCOPE_ANY_DESTINATION, /* all of their prefixes, whatever the port */
};

/* Both families share a scope, so the agent keeps ::/0 from covering IPv4 with a RULE_ABSENT. */
struct trie_key {
	u32 bits;
	u32 scope;
	struct address address;
};

enum rule_action {
	RULE_ABSENT, /* as if no prefix had matched */
	RULE_ADMIT,
	RULE_BLOCK,
};

struct rule {
	struct rate rate;
	u64 id; /* names the rule's meter; for a destination, the server's ISD-AS in host order */
	u8 action;
	u8 covered; /* the rest are a destination's */
	u8 drop_unsignable;
	u8 accept_unsigned;
	u8 unused[4];
};

/* ---- State: shared by all CPUs, and pinned. Times are monotonic. ---- */

/* Spoofed packets reach only the first set of buckets, so they never spend a verified source's rate. */
struct guard_meters {
	u64 unverified[1 << GUARD_BUCKET_BITS];
	u64 verified[1 << GUARD_BUCKET_BITS];
	u64 services[GUARD_SLOTS][8]; /* a cache line each */
	u64 diagnosis;		      /* second tries with an older key */
};

struct flow {
	struct address client;
	struct address server;
	u16 client_port; /* network order */
	u16 server_port; /* network order */
	u32 unused;
};

/* At the guard, a request that verified. At the signer, one that went unsigned. */
struct flow_note {
	u64 until;
	u32 client_as; /* network order */
	u8 covered;
	u8 slot; /* of the service */
	u8 unused[2];
};

/* Two cache lines. */
struct flow_set {
	u64 fingerprints[FLOW_WAYS];
	struct flow_note notes[FLOW_WAYS];
	u64 unused;
} __attribute__((aligned(64)));

/* Names a key that the signer holds. */
struct client_key_id {
	struct address client;
	u64 server_as; /* host order */
	u32 epoch;
	u32 unused;
};

/* ---- A copy for each CPU. ---- */

struct guard_counters {
	u64 reasons[GUARD_REASON_SLOTS];
	u64 key_misses;
	u64 fragments;
};

struct host_key {
	struct address client;
	u32 client_as;
	u32 epoch;
	u64 generation;
	struct aes_key key;
};

struct host_key_part {
	struct host_key slots[GUARD_CACHE_SLOTS];
};

/* Where a frame's UDP datagram lies, and whom it is between. */
struct datagram {
	struct address source;
	struct address destination;
	u16 source_port;      /* network order */
	u16 destination_port; /* network order */
	u16 ip_offset;
	u16 udp_offset;
	u16 payload_len; /* with any trailer; zero for a fragment */
	u16 excess;	 /* bytes of the frame after the datagram */
	u8 ipv6;
	u8 fragment; /* the first of several; the others have no ports and are not ours */
	u8 malformed;
	u8 unused;
};

/* What a tag vouches for. */
struct claim {
	struct flow flow;
	struct trailer trailer;
	u32 payload_len; /* without the trailer */
	u32 epoch;
};

/* All that is kept about the packet in hand. The verifier allows no pointers in it. */
struct guard_scratch {
	struct datagram datagram;
	struct claim claim;
	struct block mac;
	u64 now; /* monotonic ns */
	u8 slot;
	u8 reason;
	u8 has_trailer;
	u8 hardware_aes; /* native only */
	u8 unused[4];
	struct aes_key level1;
	struct host_key candidate;
	u8 payload[MAX_PACKET_LEN + 16];
};
