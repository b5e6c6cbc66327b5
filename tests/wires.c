/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Links with delay and loss, for kernels without netem.
 *
 *   wires COUNT    makes the TUN devices wire1 to wireCOUNT, of which wireN is for the host 10.9.0.N
 *
 * A line of its input, `A B MICROSECONDS LOSS`, sets the link between two hosts, and `A B via C` hands what A has for B
 * to its neighbour C. It ends with its input.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
	HOSTS = 32,
	MTU = 1500,
	LAST_BYTE_OF_DESTINATION = 19,
	NS_PER_S = 1000000000
};

struct packet {
	struct packet *next;
	long due, len;
	unsigned char bytes[MTU];
};

static struct link {
	long delay;
	double loss;
	struct packet *first, *last;
} links[HOSTS][HOSTS];

static unsigned next_hops[HOSTS][HOSTS];

/* The first is the input. */
static struct pollfd devices[HOSTS] = { { .events = POLLIN } };

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void obey(unsigned count)
{
	unsigned one, other, via;
	long microseconds;
	char line[80], rest[80];
	double loss;

	if (!fgets(line, sizeof(line), stdin))
		exit(0);
	if (sscanf(line, "%u %u %79[^\n]", &one, &other, rest) != 3 || one > count || other > count)
		errx(1, "not two of the %u hosts: %s", count, line);
	if (sscanf(rest, "via %u", &via) == 1 && via <= count) {
		next_hops[one][other] = via;
	} else if (sscanf(rest, "%ld %lf", &microseconds, &loss) == 2) {
		links[one][other].delay = links[other][one].delay = 1000 * microseconds;
		links[one][other].loss = links[other][one].loss = loss;
	} else {
		errx(1, "neither a link nor a route: %s", line);
	}
}

static void take(unsigned from)
{
	struct packet *packet = calloc(1, sizeof(*packet));
	struct link *link;
	unsigned to;

	if (!packet)
		err(1, "calloc");
	packet->len = read(devices[from].fd, packet->bytes, MTU);
	to = packet->bytes[LAST_BYTE_OF_DESTINATION] % HOSTS;
	link = &links[from][next_hops[from][to] ?: to];
	if (packet->bytes[0] >> 4 != 4 || !link->delay || drand48() < link->loss) {
		free(packet);
		return;
	}
	packet->due = now() + link->delay;
	*(link->first ? &link->last->next : &link->first) = packet;
	link->last = packet;
}

/* Delivers what is due, and gives the time until the next. */
static struct timespec deliver(unsigned count)
{
	long time = now(), next = time + NS_PER_S - 1;

	for (unsigned from = 1; from <= count; from++) {
		for (unsigned to = 1; to <= count; to++) {
			struct packet *packet;

			while ((packet = links[from][to].first) && packet->due <= time) {
				if (write(devices[to].fd, packet->bytes, packet->len) < 0)
					warn("wire%u", to);
				links[from][to].first = packet->next;
				free(packet);
			}
			if (packet && packet->due < next)
				next = packet->due;
		}
	}
	time = now();
	return (struct timespec){ .tv_nsec = next > time ? next - time : 0 };
}

int main(int argc, char **argv)
{
	unsigned count = argc == 2 ? atoi(argv[1]) : 0;

	if (count < 2 || count >= HOSTS)
		errx(2, "usage: wires COUNT");
	for (unsigned host = 1; host <= count; host++) {
		struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };

		snprintf(request.ifr_name, IFNAMSIZ, "wire%u", host);
		devices[host] = (struct pollfd){ .fd = open("/dev/net/tun", O_RDWR), .events = POLLIN };
		if (ioctl(devices[host].fd, TUNSETIFF, &request))
			err(1, "%s", request.ifr_name);
	}
	setvbuf(stdin, NULL, _IONBF, 0);
	prctl(PR_SET_TIMERSLACK, 1);
	for (;;) {
		struct timespec patience = deliver(count);

		if (ppoll(devices, count + 1, &patience, NULL) < 0)
			err(1, "ppoll");
		if (devices[0].revents)
			obey(count);
		for (unsigned host = 1; host <= count; host++)
			if (devices[host].revents & POLLIN)
				take(host);
	}
}
