# Boots QEMU guests of scripts/debian-root, with systemd, and runs commands in them. A guest's disk is thrown away when
# it stops. It has no NIC but those that the caller adds, and is reached by ssh over a serial port.
#
#   vm_setup                        makes $VM_DIR, which holds a folder for each guest
#   vm_start NAME [QEMU OPTION]...  starts one, and returns at once
#   vm_wait NAME...                 until they have booted
#   vm_run NAME COMMAND [ARG]...    as root, with this shell's input, output and exit status; several may run at once
#   vm_put NAME FOLDER PATH...      copies files and folders into a folder of the guest
#   vm_stop NAME...
#   vm_teardown                     stops every guest, and removes $VM_DIR
#
# $VM_MEMORY is a guest's memory in MiB (768), $VM_CPUS its CPUs (2), and $VM_LIFETIME the seconds after which it ends
# by itself (1800). Its console is in $VM_DIR/NAME/console. With VM_CLOCK=counted an emulated guest has one CPU, and
# while that is busy its clock counts instructions, so that a loaded machine slows it but times nothing out.
# shellcheck shell=bash

vm_scripts=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

# Not under TMPDIR, which can be too deep for sockets.
vm_setup() {
	VM_DIR=$(mktemp -d /tmp/fulmar-vm.XXXXXX)
	export VM_DIR
}

vm_ssh() {
	ssh -F /dev/null -T -o ControlPath="$VM_DIR/$1/ssh" -o BatchMode=yes -o LogLevel=ERROR "${@:2}"
}

vm_start() {
	local dir=$VM_DIR/$1 image kernel machine=q35 console=ttyS0 accelerators=(-accel tcg)
	local cpu=max cpus=${VM_CPUS:-2} tuning=
	image=$("$vm_scripts/debian-root") && kernel=$("$vm_scripts/guest-kernel" 6.1) && mkdir "$dir" || return
	[[ $(uname -m) != aarch64 ]] || machine=virt console=ttyAMA0
	# Nested KVM may open and then never run the guest, so it is not tried.
	if ! grep -qw hypervisor /proc/cpuinfo; then
		accelerators=(-accel kvm -accel tcg)
	else
		[[ ${VM_CLOCK:-} != counted ]] || accelerators+=(-icount shift=0) cpus=1
		# Retpolines, code that moves, five-level paging and copying byte by byte are all slow to emulate.
		tuning="mitigations=off norandmaps cryptomgr.notests"
		[[ $machine != q35 ]] || cpu+=,erms=off,la57=off
	fi

	# The disk is NVMe because the kernel has that driver built in, and so needs no initramfs. Descriptor 3 is bats'.
	TMPDIR=$dir timeout "${VM_LIFETIME:-1800}" "qemu-system-$(uname -m)" -machine "$machine" "${accelerators[@]}" -cpu "$cpu" \
		-smp "$cpus" -m "${VM_MEMORY:-768}" -nodefaults -display none -no-reboot -serial "file:$dir/console" \
		-drive "if=none,id=root,format=raw,snapshot=on,file=$image" -device nvme,drive=root,serial=root \
		-chardev "socket,id=door,path=$dir/door,server=on,wait=on" \
		-device virtio-serial-pci -device virtserialport,chardev=door,name=door -device virtio-rng-pci \
		-kernel "$kernel" -append "root=/dev/nvme0n1 rw rootwait console=$console quiet no_timer_check panic=-1 \
			$tuning net.ifnames=0 systemd.hostname=$1 systemd.default_timeout_start_sec=600" \
		"${@:2}" </dev/null &>"$dir/qemu" 3>&- &
	echo $! >"$dir/pid"
	disown
	# The port carries one connection, which all commands share. It ends with QEMU. A command can stall until the next
	# bytes arrive, so some are sent often.
	vm_ssh "$1" -N -o ControlMaster=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null \
		-o ServerAliveInterval=5 -o ServerAliveCountMax=180 \
		-o ProxyCommand="socat STDIO UNIX-CONNECT:$dir/door,retry=600,interval=0.1" "root@$1" </dev/null &>"$dir/ssh.log" 3>&- &
	disown
}

vm_is_running() { kill -0 "$(<"$VM_DIR/$1/pid")" 2>/dev/null; }

vm_wait() {
	local name deadline=$((SECONDS + 600))
	for name; do
		until [[ -S $VM_DIR/$name/ssh ]]; do
			if ((SECONDS > deadline)) || ! vm_is_running "$name"; then
				tail -n 30 "$VM_DIR/$name"/{console,qemu,ssh.log} >&2
				echo "the guest $name did not boot" >&2
				return 1
			fi
			sleep 0.2
		done
	done
}

# Without the ProxyCommand, ssh would look for a host of that name once the guest has gone.
vm_run() {
	local words=("${@:2}")
	vm_ssh "$1" -o ProxyCommand=false "root@$1" "${words[*]@Q}"
}

vm_put() {
	local path members=()
	for path in "${@:3}"; do
		[[ -e $path ]] || { echo "there is no $path to copy into the guest $1" >&2 && return 1; }
		members+=(--directory "$(realpath "$(dirname "$path")")" "./$(basename "$path")")
	done
	# shellcheck disable=SC2016
	tar --create "${members[@]}" | vm_run "$1" sh -c 'mkdir -p "$1" && tar --extract --touch --no-same-owner -C "$1"' sh "$2"
}

vm_stop() {
	local name
	for name; do
		if vm_is_running "$name"; then kill "$(<"$VM_DIR/$name/pid")"; fi
		while vm_is_running "$name"; do sleep 0.1; done
		rm -rf "${VM_DIR:?}/$name"
	done
}

vm_teardown() {
	local pid
	[[ -d ${VM_DIR:-} ]] || return 0
	for pid in "$VM_DIR"/*/pid; do
		[[ ! -e $pid ]] || vm_stop "$(basename "${pid%/pid}")"
	done
	rm -rf "$VM_DIR"
}
