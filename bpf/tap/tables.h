/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* The tap, by which `fulmar capture` and `fulmar top` see packets. Rust's view of this file is generated. */
#pragma once

#include "../base.h"

enum tap_limits {
	TAP_ACTIONS = 4, /* of the router's or of the guard's */
	TAP_REASONS = 64,
	ANY_LINK = 256,
	CAPTURE_QUEUE_BYTES = 1 << 21,
	SAMPLE_QUEUE_BYTES = 1 << 17,
	MAX_SAMPLE_PERIOD = 1 << 20,
};

/* Indices of the counts of what found its queue full. */
enum tap_queue {
	TAP_CAPTURE,
	TAP_SAMPLES,
	TAP_QUEUES,
};

struct tap_switch {
	u32 capture;	   /* the running capture's number; 0: none */
	u32 sample_period; /* a power of two; 0: no samples */
	u64 until;	   /* monotonic ns. The agent keeps moving it, so the tap goes off when the agent dies. */
	u32 snap_len;
	u32 device; /* 0: any */
	u32 from;   /* a link's slot, or ANY_LINK */
	u32 to;
	u64 wanted[TAP_ACTIONS]; /* for each action, a bit for each reason */
};

/* What was decided about a captured frame. */
struct outcome {
	u8 action;
	u8 reason;
	u8 from; /* a link's slot, or the guard's slot of a service */
	u8 to;
	u8 scmp_type;
	u8 scmp_code;
};

/* A record of the capture. The first `kept` bytes of the frame follow it, as they arrived. */
struct arrival {
	u64 time; /* monotonic ns */
	u32 capture;
	u32 device; /* 0: by a socket */
	u32 len;
	u32 kept;
	struct outcome outcome;
	u8 unused[2];
};

/* A packet whose flyover verified. */
struct sample {
	u32 id_and_bw;
	u32 weight; /* how many packets it stands for */
	u16 len;
	u16 egress;
	u8 from;
	u8 priority;
	u8 unused[2];
};
