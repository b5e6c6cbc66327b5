/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/* libfulmar_dpdk.so, which the agent loads for `--engine dpdk`. */
#include "shim.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_mbuf_pool_ops.h>

enum {
	DESCRIPTORS = 1024,
	POOL_CACHE = 256,
	FRAME_OVERHEAD = RTE_ETHER_HDR_LEN + 2 * RTE_VLAN_HLEN + RTE_ETHER_CRC_LEN,
	/* Some NICs count a receive buffer in whole KiB. */
	BUFFER_STEP = 1024,
};

static struct rte_mempool *pool;
static bool has_af_xdp;
/* The NUMA node of the first worker's CPU. Of the agent's threads, only the one that starts DPDK is told. */
static int home_node;

static int init(int argc, char **argv)
{
	if (rte_eal_init(argc, argv) < 0)
		return -(rte_errno ? rte_errno : EINVAL);
	home_node = (int)rte_socket_id();
	return 0;
}

static int probe(const char *devargs, struct shim_port *port)
{
	char name[RTE_ETH_NAME_MAX_LEN];
	struct rte_eth_dev_info info;
	struct rte_ether_addr mac;
	struct rte_dev_iterator iterator;
	int error = rte_dev_probe(devargs);

	if (error && error != -EEXIST)
		return error < 0 ? error : -ENODEV;
	/* The iterator knows a PCI address in its short form too. */
	(void)snprintf(name, sizeof(name), "%.*s", (int)strcspn(devargs, ","), devargs);
	if (rte_eth_iterator_init(&iterator, name))
		return -ENODEV;
	port->id = rte_eth_iterator_next(&iterator);
	if (port->id == RTE_MAX_ETHPORTS)
		return -ENODEV;
	rte_eth_iterator_cleanup(&iterator);

	if (rte_eth_dev_info_get(port->id, &info) || rte_eth_macaddr_get(port->id, &mac))
		return -EIO;
	port->driver = info.driver_name;
	port->max_queues = RTE_MIN(info.max_rx_queues, info.max_tx_queues);
	port->max_mtu = info.max_mtu;
	memcpy(port->mac, mac.addr_bytes, sizeof(port->mac));
	has_af_xdp |= strcmp(info.driver_name, "net_af_xdp") == 0;
	return 0;
}

/*
 * net_af_xdp registers the pool with the kernel as one run of buffers without gaps, but a pool
 * leaves a gap wherever a buffer would cross a page. Buffers of exactly a page leave none.
 */
static int make_pool_of_pages(uint32_t buffers)
{
	const uint32_t page = getpagesize(), flags = RTE_MEMPOOL_F_NO_SPREAD;
	const size_t bytes = (size_t)buffers * page;
	const struct rte_memzone *zone = rte_memzone_reserve_aligned("fulmar", bytes, SOCKET_ID_ANY, 0, page);
	const uint32_t size = page - rte_mempool_calc_obj_size(0, flags, NULL);
	struct rte_pktmbuf_pool_private layout = { .mbuf_data_room_size = size - sizeof(struct rte_mbuf) };

	if (!zone)
		return -rte_errno;
	pool = rte_mempool_create_empty("fulmar", buffers, size, POOL_CACHE, sizeof(layout), SOCKET_ID_ANY, flags);
	if (!pool)
		return -rte_errno;
	if (rte_mempool_set_ops_byname(pool, rte_mbuf_best_mempool_ops(), NULL))
		return -EINVAL;
	rte_pktmbuf_pool_init(pool, &layout);
	if (rte_mempool_populate_virt(pool, zone->addr, bytes, zone->hugepage_sz, NULL, NULL) != (int)buffers)
		return -ENOMEM;
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return 0;
}

static int make_pool(uint32_t buffers, uint16_t mtu)
{
	const uint32_t room = RTE_MAX(RTE_ALIGN_CEIL(mtu + FRAME_OVERHEAD, BUFFER_STEP), RTE_MBUF_DEFAULT_DATAROOM);

	if (has_af_xdp)
		return make_pool_of_pages(buffers);
	pool = rte_pktmbuf_pool_create("fulmar", buffers, POOL_CACHE, 0, RTE_PKTMBUF_HEADROOM + room, home_node);
	/* That node may be short of huge pages. */
	if (!pool)
		pool = rte_pktmbuf_pool_create("fulmar", buffers, POOL_CACHE, 0, RTE_PKTMBUF_HEADROOM + room,
					       SOCKET_ID_ANY);
	return pool ? 0 : -rte_errno;
}

#define TRY(what, call)               \
	do {                          \
		int error = (call);   \
		*step = (what);       \
		if (error)            \
			return error; \
	} while (0)

static int start(uint16_t port, uint16_t queues, uint16_t mtu, const char **step)
{
	const unsigned int socket = rte_eth_dev_socket_id(port);
	uint16_t rx_descriptors = DESCRIPTORS, tx_descriptors = DESCRIPTORS;
	struct rte_eth_conf conf = { .rxmode.mtu = mtu };
	struct rte_eth_dev_info info;

	TRY("describe itself", rte_eth_dev_info_get(port, &info));
	conf.rx_adv_conf.rss_conf.rss_hf = (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP) & info.flow_type_rss_offloads;
	if (queues > 1 && conf.rx_adv_conf.rss_conf.rss_hf)
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
	/* Every buffer is from the one pool, and has one owner. */
	conf.txmode.offloads = RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE & info.tx_offload_capa;

	TRY("take its queues and MTU", rte_eth_dev_configure(port, queues, queues, &conf));
	TRY("size its queues", rte_eth_dev_adjust_nb_rx_tx_desc(port, &rx_descriptors, &tx_descriptors));
	for (uint16_t queue = 0; queue < queues; queue++) {
		TRY("set up a receive queue", rte_eth_rx_queue_setup(port, queue, rx_descriptors, socket, NULL, pool));
		TRY("set up a transmit queue", rte_eth_tx_queue_setup(port, queue, tx_descriptors, socket, NULL));
	}
	TRY("start", rte_eth_dev_start(port));
	/* For neighbour discovery. A driver without the call has no filter to open. */
	(void)rte_eth_allmulticast_enable(port);
	return 0;
}

static void close_port(uint16_t port)
{
	(void)rte_eth_dev_stop(port);
	(void)rte_eth_dev_close(port);
}

static struct shim_port_state state(uint16_t port)
{
	struct rte_eth_stats stats = { 0 };
	struct rte_eth_link link = { 0 };
	const bool known = rte_eth_link_get_nowait(port, &link) == 0;

	(void)rte_eth_stats_get(port, &stats);
	return (struct shim_port_state){ .missed = stats.imissed + stats.rx_nombuf, .up = !known || link.link_status };
}

static uint32_t free_buffers(void)
{
	return rte_mempool_avail_count(pool);
}

/* A thread that is refused works all the same, straight from the pool. */
static void register_thread(void)
{
	(void)rte_thread_register();
}

/* No port is asked to scatter, so a frame is one buffer. */
static uint32_t receive(uint16_t port, uint16_t queue, struct shim_packet *packets, uint32_t room)
{
	struct rte_mbuf *buffers[SHIM_BURST];
	const uint32_t count = rte_eth_rx_burst(port, queue, buffers, RTE_MIN(room, (uint32_t)SHIM_BURST));

	for (uint32_t i = 0; i < count; i++)
		packets[i] = (struct shim_packet){ buffers[i], rte_pktmbuf_mtod(buffers[i], uint8_t *),
						   buffers[i]->data_len };
	return count;
}

static uint32_t transmit(uint16_t port, uint16_t queue, const struct shim_packet *packets, uint32_t count)
{
	struct rte_mbuf *buffers[SHIM_BURST];
	uint32_t sent;

	for (uint32_t i = 0; i < count; i++) {
		struct rte_mbuf *buffer = packets[i].buffer;

		buffer->data_off = packets[i].data - (uint8_t *)buffer->buf_addr;
		buffer->pkt_len = buffer->data_len = packets[i].len;
		buffer->ol_flags = 0;
		buffers[i] = buffer;
	}
	sent = rte_eth_tx_burst(port, queue, buffers, count);
	if (unlikely(sent < count))
		rte_pktmbuf_free_bulk(buffers + sent, count - sent);
	return sent;
}

static bool allocate(struct shim_packet *packet)
{
	struct rte_mbuf *buffer = rte_pktmbuf_alloc(pool);

	if (!buffer)
		return false;
	*packet = (struct shim_packet){ buffer, rte_pktmbuf_mtod(buffer, uint8_t *), rte_pktmbuf_tailroom(buffer) };
	return true;
}

static void release(void *buffer)
{
	rte_pktmbuf_free(buffer);
}

const struct shim fulmar_dpdk = {
	.version = SHIM_VERSION,
	.init = init,
	.probe = probe,
	.make_pool = make_pool,
	.start = start,
	.close = close_port,
	.state = state,
	.free_buffers = free_buffers,
	.register_thread = register_thread,
	.receive = receive,
	.transmit = transmit,
	.allocate = allocate,
	.release = release,
};
