/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* What the pipeline decided about a packet, and why. Rust's view of this file is generated. */
#pragma once

#include "base.h"

enum action {
	ACTION_DROP,
	ACTION_PASS,	/* not ours: to the kernel, untouched */
	ACTION_FORWARD, /* finished and admitted */
	ACTION_AGENT,	/* to the agent, by the verdict's queue */
};

/* Each kind of work has its own way to the agent, so that a flood of one kind starves no other. */
enum queue {
	QUEUE_BFD,
	QUEUE_PRIORITY, /* reserved packets that the agent must send on */
	QUEUE_ONE_HOP,
	QUEUE_BEST_EFFORT, /* other packets that the agent must send on */
	QUEUE_REPLY,	   /* packets that earn an answer */
	QUEUE_COUNT,
};

/*
 * Every packet is counted under exactly one reason. The names are public (status, metrics, trace)
 * and the positions index pinned counters, so a change of order raises those maps' version.
 */
#define REASONS(X)                                  \
	/* Forwarded with priority. */              \
	X(RESERVED, reserved)                       \
	X(GUARANTEED, guaranteed)                   \
	/* Forwarded without. */                    \
	X(BEST_EFFORT, best_effort)                 \
	X(STALE, stale)                             \
	X(RESERVATION_EARLY, reservation_early)     \
	X(RESERVATION_EXPIRED, reservation_expired) \
	X(OVER_RATE, over_rate)                     \
	X(GLWP_MALFORMED, glwp_malformed)           \
	X(GLWP_STALE, glwp_stale)                   \
	X(GLWP_EXPIRED, glwp_expired)               \
	X(GLWP_FORGED, glwp_forged)                 \
	X(GLWP_BLOCKED, glwp_blocked)               \
	X(GLWP_DUPLICATE, glwp_duplicate)           \
	X(GLWP_OVERUSE, glwp_overuse)               \
	X(GLWP_OVER_PAIR, glwp_over_pair)           \
	X(GLWP_BUSY, glwp_busy)                     \
	X(PADDED, padded)                           \
	/* Left to the kernel. */                   \
	X(NOT_SCION, not_scion)                     \
	X(OTHER_DEVICE, other_device)               \
	/* Dropped in silence. */                   \
	X(LINK_FULL, link_full)                     \
	X(TOO_BIG, too_big)                         \
	X(BAD_UNDERLAY, bad_underlay)               \
	X(TRUNCATED, truncated)                     \
	X(OVERSIZED, oversized)                     \
	X(BAD_NEXT_HEADER, bad_next_header)         \
	X(BAD_EXTENSION, bad_extension)             \
	X(BAD_PATH_TYPE, bad_path_type)             \
	X(BAD_PATH, bad_path)                       \
	X(NOT_FROM_SIBLING, not_from_sibling)       \
	/* Dropped, with an SCMP error. */          \
	X(HOP_EXPIRED, hop_expired)                 \
	X(WRONG_INGRESS, wrong_ingress)             \
	X(BAD_LENGTH, bad_length)                   \
	X(BAD_SOURCE, bad_source)                   \
	X(BAD_DESTINATION, bad_destination)         \
	X(BAD_MAC, bad_mac)                         \
	X(UNKNOWN_SECRET, unknown_secret)           \
	X(UNKNOWN_EGRESS, unknown_egress)           \
	X(BAD_LINK_TYPES, bad_link_types)           \
	X(BAD_SEGMENT_CHANGE, bad_segment_change)   \
	X(LINK_DOWN, link_down)                     \
	/* Finished by the agent. */                \
	X(INGRESS_ALERT, ingress_alert)             \
	X(EGRESS_ALERT, egress_alert)               \
	X(STUN, stun)                               \
	X(BFD, bfd)                                 \
	X(ONE_HOP, one_hop)                         \
	X(EPIC, epic)                               \
	X(SERVICE, service)                         \
	X(SCMP_ERROR, scmp_error)

#define REASON_CONSTANT(constant, name) REASON_##constant,

enum reason {
	REASON_NONE, /* a step's way of saying "go on" */
	REASONS(REASON_CONSTANT) REASON_COUNT,
};

enum scmp_type {
	SCMP_PARAMETER_PROBLEM = 4,
	SCMP_EXTERNAL_INTERFACE_DOWN = 5,
	SCMP_INTERNAL_CONNECTIVITY_DOWN = 6,
	SCMP_ECHO_REQUEST = 128,
	SCMP_ECHO_REPLY = 129,
	SCMP_TRACEROUTE_REQUEST = 130,
	SCMP_TRACEROUTE_REPLY = 131,
};

enum scmp_problem {
	PROBLEM_PACKET_SIZE = 19,
	PROBLEM_SOURCE_ADDRESS = 33,
	PROBLEM_DESTINATION_ADDRESS = 34,
	PROBLEM_PATH = 48,
	PROBLEM_CONS_INGRESS = 49,
	PROBLEM_CONS_EGRESS = 50,
	PROBLEM_MAC = 51,
	PROBLEM_PATH_EXPIRED = 52,
	PROBLEM_SEGMENT_CHANGE = 53,
};

/* An IPv6 address, or an IPv4 one mapped into ::ffff:0:0/96. */
struct address {
	u64 word[2];
};

struct block {
	u64 word[2];
};

struct aes_key {
	u32 word[44];
} __attribute__((aligned(8)));

struct verdict {
	struct address source;	/* underlay sender */
	struct address host;	/* underlay receiver, when the packet goes to a local host */
	struct block hop_input; /* what the last verified hop MAC covers; EPIC's key follows from it */
	u16 source_port;	/* network order */
	u16 host_port;		/* network order */
	u16 len;		/* of the SCION packet */
	u16 egress;		/* interface by which the packet leaves the AS; 0 for a local host */
	u16 scmp_pointer;
	u8 scmp_type; /* 0 unless the packet earns an error */
	u8 scmp_code;
	u8 action;
	u8 reason;
	u8 queue;
	u8 priority;
	u8 from; /* link slots */
	u8 to;
	u8 traffic_type;
	u8 unused[5];
};
