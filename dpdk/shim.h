/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * What the agent needs of DPDK, whose fast path is inline functions and whose structs change with
 * each release. Nothing here names one of its types, so the agent builds and runs without it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	SHIM_VERSION = 1, /* changes with anything in this file */
	SHIM_BURST = 32,  /* the most packets that one call takes or gives */
};

/* A frame in one of the pool's buffers. */
struct shim_packet {
	void *buffer;
	uint8_t *data;
	uint32_t len;
};

struct shim_port {
	const char *driver;
	uint16_t id;
	uint16_t max_queues;
	uint16_t max_mtu;
	uint8_t mac[6];
};

struct shim_port_state {
	uint64_t missed; /* frames that found no room in a receive queue, or no buffer */
	bool up;
};

/* An `int` is 0 or a negative errno. */
struct shim {
	uint32_t version;

	int (*init)(int argc, char **argv);
	int (*probe)(const char *devargs, struct shim_port *port);
	/* One pool serves all ports, so that a frame moves between them without a copy. */
	int (*make_pool)(uint32_t buffers, uint16_t mtu);
	/* On failure, `step` says what the port refused to do. */
	int (*start)(uint16_t port, uint16_t queues, uint16_t mtu, const char **step);
	void (*close)(uint16_t port);
	struct shim_port_state (*state)(uint16_t port);
	uint32_t (*free_buffers)(void);

	/* Gives the calling thread a cache of buffers. */
	void (*register_thread)(void);
	uint32_t (*receive)(uint16_t port, uint16_t queue, struct shim_packet *packets, uint32_t room);
	/* Takes all of the packets, and returns how many of them the queue had room for. */
	uint32_t (*transmit)(uint16_t port, uint16_t queue, const struct shim_packet *packets, uint32_t count);
	/* Sets `len` to the room in the buffer. */
	bool (*allocate)(struct shim_packet *packet);
	void (*release)(void *buffer);
};
