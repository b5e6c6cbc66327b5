/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * The cheapest possible AF_XDP router: one thread moves frames, unread and in bursts, from the first queue of one
 * device to that of another, over shared memory. It sleeps when idle, and ends by itself after a minute.
 *
 *   bare_afxdp LOOP_BPF_OBJECT FROM TO
 */
#include <err.h>
#include <net/if.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bpf/libbpf.h>
#include <xdp/xsk.h>

#define FRAME_SIZE XSK_UMEM__DEFAULT_FRAME_SIZE
/* Every ring holds all the frames, so none is ever full. */
#define FRAMES XSK_RING_PROD__DEFAULT_NUM_DESCS
/* What the kernel sends in one call, in copy mode. */
#define BURST	   32
#define LIFETIME_S 60

struct port {
	struct xsk_socket *socket;
	struct xsk_ring_cons rx, completed;
	struct xsk_ring_prod tx, fill;
};

static void open_port(struct port *port, const char *device, struct xsk_umem *umem)
{
	const struct xsk_socket_config config = {
		.rx_size = FRAMES,
		.tx_size = FRAMES,
		.libxdp_flags = XSK_LIBXDP_FLAGS__INHIBIT_PROG_LOAD,
		.bind_flags = XDP_USE_NEED_WAKEUP,
	};

	if (xsk_socket__create_shared(&port->socket, device, 0, umem, &port->rx, &port->tx, &port->fill,
				      &port->completed, &config))
		errx(1, "cannot open an AF_XDP socket on %s", device);
}

/* The program stays attached until this process ends. */
static void steer(const char *path, const char *device, const struct port *port)
{
	struct bpf_object *object = bpf_object__open(path);

	if (!object || bpf_object__load(object) ||
	    xsk_socket__update_xskmap(port->socket, bpf_object__find_map_fd_by_name(object, "sockets")) ||
	    !bpf_program__attach_xdp(bpf_object__find_program_by_name(object, "to_socket"),
				     (int)if_nametoindex(device)))
		err(1, "cannot attach %s to %s", path, device);
}

static __u32 forward(struct port *from, struct port *to)
{
	__u32 in = 0, out = 0;
	__u32 count = xsk_ring_cons__peek(&from->rx, BURST, &in);

	xsk_ring_prod__reserve(&to->tx, count, &out);
	for (__u32 i = 0; i < count; i++)
		*xsk_ring_prod__tx_desc(&to->tx, out + i) = *xsk_ring_cons__rx_desc(&from->rx, in + i);
	xsk_ring_cons__release(&from->rx, count);
	xsk_ring_prod__submit(&to->tx, count);
	return count;
}

static __u32 refill(struct port *from, struct port *to)
{
	__u32 in = 0, out = 0;
	__u32 count = xsk_ring_cons__peek(&to->completed, FRAMES, &in);

	xsk_ring_prod__reserve(&from->fill, count, &out);
	for (__u32 i = 0; i < count; i++)
		*xsk_ring_prod__fill_addr(&from->fill, out + i) = *xsk_ring_cons__comp_addr(&to->completed, in + i);
	xsk_ring_cons__release(&to->completed, count);
	xsk_ring_prod__submit(&from->fill, count);
	return count;
}

int main(int argc, char **argv)
{
	const size_t size = (size_t)FRAMES * FRAME_SIZE;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	static struct port from, to;
	struct xsk_umem *umem;
	__u32 first = 0, sending = 0;

	if (argc != 4)
		errx(2, "usage: bare_afxdp LOOP_BPF_OBJECT FROM TO");
	alarm(LIFETIME_S);
	if (memory == MAP_FAILED || xsk_umem__create(&umem, memory, size, &from.fill, &from.completed, NULL))
		err(1, "cannot register the frames");
	open_port(&from, argv[2], umem);
	open_port(&to, argv[3], umem);
	xsk_ring_prod__reserve(&from.fill, FRAMES, &first);
	for (__u32 i = 0; i < FRAMES; i++)
		*xsk_ring_prod__fill_addr(&from.fill, first + i) = (__u64)i * FRAME_SIZE;
	xsk_ring_prod__submit(&from.fill, FRAMES);
	steer(argv[1], argv[2], &from);

	for (;;) {
		sending += forward(&from, &to);
		if (!sending)
			poll(&(struct pollfd){ .fd = xsk_socket__fd(from.socket), .events = POLLIN }, 1, -1);
		else if (xsk_ring_prod__needs_wakeup(&to.tx))
			send(xsk_socket__fd(to.socket), NULL, 0, MSG_DONTWAIT);
		sending -= refill(&from, &to);
	}
}
