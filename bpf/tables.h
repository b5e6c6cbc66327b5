/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The tables that the pipeline and the agent share. Rust's view of this file is generated. */
#pragma once

#include "glwp/tables.h"
#include "job.h"
#include "signet/tables.h"

enum limits {
	LINK_SLOTS = 256,
	INTERNAL_LINK = 0,	  /* the slot of the link to local hosts */
	NO_LINK = LINK_SLOTS - 1, /* the slot that counts what arrived on no link */
	INGRESS_BITS = 14,
	HOST_BUCKET_BITS = 11,
	HOST_WAYS = 4,
	OTHER_PORTS = 15, /* members of a link's bond, after the first */
	SHAPED_BUCKETS = 64,
	SHAPED_WAYS = 32,
	SECRET_SLOTS = 256,
	BANDWIDTH_CODES = 1024,
	RESERVATION_IDS = 1 << 22,
	MAX_PACKET_LEN = 9216,
	REASON_SLOTS = 64,
	SIZE_CLASSES = 9,
	AGENT_THREADS = 4, /* that count beside the XDP program */
};

_Static_assert(REASON_COUNT + WITNESS_OUTCOME_COUNT <= REASON_SLOTS, "the counters have no room for this reason");

/*
 * Meters count in ticks of 2^-8 ns, since a small frame takes 10 ns at 100 Gbit/s. The cost of a
 * byte carries 16 more bits.
 */
enum precision {
	TICK_BITS = 8,
	BYTE_COST_BITS = 16,
};

/* The firewall marks of the agent's sockets on the internal address and on the others. */
enum marks_of_sockets {
	MARK_INTERNAL = 0x0f010000,
	MARK_EXTERNAL = 0x0f020000,
};

/* ---- Configuration: a snapshot that never changes. The agent replaces it whole. ---- */

struct next_hop {
	u32 device;  /* 0: unresolved, or only the kernel can send there */
	u32 max_len; /* the longest SCION packet that fits the device's MTU */
	u8 macs[12]; /* destination, then source */
	u32 tag;     /* see vlan.h */
};

enum link_kind {
	LINK_UNUSED,
	LINK_INTERNAL,
	LINK_SIBLING,
	LINK_EXTERNAL,
};

/* What the neighbour is to us. */
enum link_type {
	TYPE_NONE,
	TYPE_CORE,
	TYPE_PARENT,
	TYPE_CHILD,
	TYPE_PEER,
};

struct link {
	struct tuple tuple;
	struct next_hop next_hop;
	u64 byte_cost;		 /* 0: no admission */
	u64 threshold;		 /* the backlog, in ticks, from which best effort is refused */
	u64 allowance_byte_cost; /* the same as byte_cost, at the rate of one allowance */
	u32 port;		 /* the device on which the link's frames are expected */
	u32 tag;		 /* and their VLAN there */
	u16 interface;		 /* 0 unless external */
	u16 overhead;		 /* wire bytes around a SCION packet */
	u8 kind;
	u8 type;
	u8 up;
	u8 ipv6;
	u8 queue_slot;	   /* whose virtual queue it fills: siblings share the internal link's */
	u8 frame_overhead; /* wire bytes around an Ethernet frame */
	u8 unused[22];
};

struct interface {
	u8 link; /* INTERNAL_LINK: this AS has no such interface */
	u8 type;
};

struct host {
	struct address address;
	struct next_hop next_hop;
};

struct secret {
	struct aes_key key;
	u32 period;
	u32 valid;
};

/* What derives from one master key. */
struct key_set {
	struct aes_key hop_key; /* with CMAC's subkey folded into the first round key */
	struct secret secrets[SECRET_SLOTS];
};

struct config {
	u64 isd_as;	 /* network order */
	u64 wall_offset; /* Unix time less monotonic time, in ns, modulo 2^64 */
	u64 generation;	 /* of the keys; cache entries of another one are void */
	u64 freshness;	 /* ns */
	u64 burst;	 /* ticks */
	u64 hash_key[9];
	u32 secret_period; /* seconds; 0: one fixed secret */
	u32 activation;	   /* reservations that start earlier derive from the previous master key */
	u16 first_port;	   /* ports outside this range go to the host's dispatcher */
	u16 last_port;
	u8 has_previous_key;
	u8 priority_tos;
	u8 unused[2];
	u64 queue_cost[QUEUE_COUNT]; /* ticks that a packet for the agent costs its link */
	u64 padding[11];
	struct link links[LINK_SLOTS];
	u64 reservation_byte_cost[BANDWIDTH_CODES];	/* 0: the code means no bandwidth */
	u8 ingress[1 << INGRESS_BITS];			/* tuple hash to link slot, free of collisions */
	u8 shaped_devices[SHAPED_BUCKETS][SHAPED_WAYS]; /* by device: the links that admit the kernel's traffic */
	u32 other_ports[LINK_SLOTS][OTHER_PORTS];	/* up to the first 0 */
	struct interface interfaces[1 << 16];
	struct host hosts[1 << HOST_BUCKET_BITS][HOST_WAYS];
	struct key_set keys[2]; /* current, previous */
	struct witness_config witness;
	struct glwp_config glwp;
};

_Static_assert(sizeof(struct link) == 128 && offsetof(struct config, links) == 256, "links fill whole cache lines");

/* ---- State: shared by all CPUs, NICs and the agent, and pinned. Times are monotonic. ---- */

enum traffic_class {
	CLASS_BFD,
	CLASS_NEIGHBOUR_DISCOVERY,
	CLASS_ONE_HOP,
	CLASS_REPLY,
	CLASS_GLWP,	   /* its services' messages */
	CLASS_BEST_EFFORT, /* the classes above have an allowance each */
	CLASS_PRIORITY,
};

/* The agent's latest BFD packet on a link that is up, and when XDP may send it in the agent's place. */
struct stand_in {
	u64 from; /* the heartbeat: each packet that the agent sends moves it past the next one */
	u64 until;
	u64 spacing; /* ticks */
	u64 meter;
	u64 len;
	u64 packet[15];
};

struct link_state {
	u64 queue;	/* when the virtual queue will have drained */
	u64 refusals;	/* when what it refused will be forgotten */
	u64 padding[6]; /* every packet writes one of the two, so they have a cache line to themselves */
	u64 allowance[CLASS_BEST_EFFORT];
	u64 handover[QUEUE_COUNT];
	u64 owner[3]; /* the agent's note of which link has this slot */
	u64 unused[7];
	struct stand_in stand_in;
};

/* ---- Counters: a copy for each CPU. ---- */

/* Upstream's classification of what a router sends. */
enum traffic_type {
	TRAFFIC_OTHER,
	TRAFFIC_IN,
	TRAFFIC_OUT,
	TRAFFIC_IN_TRANSIT,
	TRAFFIC_OUT_TRANSIT,
	TRAFFIC_ROUTER_TRANSIT,
	TRAFFIC_TYPES,
};

struct traffic {
	u64 packets;
	u64 bytes;
};

struct link_counters {
	/* Of packets bound for the link. */
	u64 priority;
	u64 demoted; /* had a flyover but earned no priority */
	u64 refused; /* turned away by admission */
	u64 relayed; /* left to the agent for want of a next hop */
	struct traffic sent[TRAFFIC_TYPES][SIZE_CLASSES];
	struct traffic kernel; /* frames of the kernel's own that were admitted */
	u64 kernel_refused;
	/* Of packets that arrived on it. */
	struct traffic received[SIZE_CLASSES];
	u64 reasons[REASON_SLOTS]; /* the witness's outcomes count back from the end */
	u64 hop_misses;		   /* of the two caches */
	u64 key_misses;
	u64 invalid[SIZE_CLASSES];
	u64 congested[SIZE_CLASSES];
	u64 shed[SIZE_CLASSES]; /* meant for the agent, but over the link's limit or its queue was full */
};

/* ---- Caches: a copy for each CPU, cut into parts because a per-CPU value holds at most 32 KiB. ---- */

enum cache_sizes {
	HOP_CACHE_PARTS = 8,
	HOP_CACHE_SETS = 512,
	KEY_CACHE_PARTS = 32,
	KEY_CACHE_SLOTS = 128,
};

struct cached_hop {
	struct block input;
	u64 generation;
	u64 mac;
};

struct hop_cache_part {
	struct cached_hop sets[HOP_CACHE_SETS][2];
};

struct cached_key {
	struct block input;
	u64 generation;
	struct aes_key key;
};

struct key_cache_part {
	struct cached_key slots[KEY_CACHE_SLOTS];
};

/* What does not fit BPF's stack. A verdict and its packet go to the agent as one record, a stamp's with its note. */
struct scratch {
	struct job job;
	struct cached_key candidate;
	struct glwp_scratch glwp;
	struct message message;
	struct stamp_note note;
	struct verdict verdict;
	u8 packet[MAX_PACKET_LEN + 8];
};

/* `fulmar trace` sets the clock and reads the verdict. */
struct trace {
	u64 now;
	struct verdict verdict;
};
