/* SPDX-License-Identifier: MIT OR Apache-2.0 */
/*
 * Links with delay and loss, for kernels without netem.
 *
 *   wires COUNT    makes the TUN devices wire1 to wireCOUNT, of which wireN is for the host 10.9.0.N
 *
 * Each line of its input, `A B MICROSECONDS LOSS`, sets the link between two hosts. It ends with its input.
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

/* The first is the input. */
static struct pollfd devices[HOSTS] = { { .events = POLLIN } };

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void set_link(unsigned count)
{
	unsigned one, other;
	long microseconds;
	double loss;

	if (scanf("%u %u %ld %lf", &one, &other, &microseconds, &loss) != 4 || getchar() != '\n')
		exit(!feof(stdin));
	if (one > count || other > count)
		errx(1, "there are %u hosts", count);
	links[one][other].delay = links[other][one].delay = 1000 * microseconds;
	links[one][other].loss = links[other][one].loss = loss;
}

static void take(unsigned from)
{
	struct packet *packet = calloc(1, sizeof(*packet));
	struct link *link;

	if (!packet)
		err(1, "calloc");
	packet->len = read(devices[from].fd, packet->bytes, MTU);
	link = &links[from][packet->bytes[LAST_BYTE_OF_DESTINATION] % HOSTS];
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
			set_link(count);
		for (unsigned host = 1; host <= count; host++)
			if (devices[host].revents & POLLIN)
				take(host);
	}
}
