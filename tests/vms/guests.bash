# Boots the machines of vagrant/machines.json as QEMU guests, and has Vagrant provision them. Each network is a VDE
# switch on a unix socket, so nothing leads out of the guests.
# shellcheck shell=bash

source "$(dirname "${BASH_SOURCE[0]}")/../helpers.bash"
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/vm.bash"

export VM_LIFETIME=5400

# Leaves a copy of the checkout in $VM_DIR/.checkout, whose vagrant/ a test may edit.
guests_setup() {
	vm_setup
	export VAGRANT_CWD=$VM_DIR/.checkout/vagrant VAGRANT_HOME=$VM_DIR/.vagrant.d
	export VAGRANT_DEFAULT_PROVIDER=test_guests VAGRANT_CHECKPOINT_DISABLE=1
	mkdir "$VM_DIR"/.{checkout,switches} "$VAGRANT_HOME"
	tar --create --directory "$tests/.." --exclude={./.git,./build,./target,./tests,.vagrant} . |
		tar --extract --directory "$VM_DIR/.checkout"
	echo "require '$tests/vms/provider'" >"$VAGRANT_HOME/Vagrantfile"
}

guests_teardown() {
	local pid
	for pid in "$VM_DIR"/.switches/*.pid; do
		[[ ! -e $pid ]] || kill "$(<"$pid")" 2>/dev/null || true
	done
	vm_teardown
}

machines() { jq --raw-output ".machines[] | $1" "$VAGRANT_CWD/machines.json"; }

start_switches() {
	local network socket
	for network in $(machines '.nics[].network' | sort -u); do
		socket=$VM_DIR/.switches/$network
		# A switch ends with its input.
		{ echo "$BASHPID" >"$socket.pid" && exec sleep "$VM_LIFETIME" 2>&- 3>&-; } |
			vde_switch --sock "$socket" &>"$socket.log" 3>&- &
		disown
		eventually test -S "$socket/ctl"
	done
}

# With the memory and CPUs that the Vagrantfile gives it.
start_guest() {
	local name network mac nics=()
	while read -r name network mac; do
		nics+=(-netdev "vde,id=$name,sock=$VM_DIR/.switches/$network" -device "virtio-net-pci,netdev=$name,mac=$mac,romfile=")
	done < <(machines "select(.name == \"$1\").nics[] | \"\(.name) \(.network) \(.mac)\"")
	VM_MEMORY=$(sed -n 's/^GUEST_MEMORY = //p' "$VAGRANT_CWD/Vagrantfile") VM_CPUS=1 \
		vm_start "$1" "${nics[@]}" -action reboot=reset
}

# Leaves them as fresh boxes are, with sshd running.
boot_guests() {
	local guest
	start_switches
	for guest in $(machines .name); do start_guest "$guest"; done
	for guest in $(machines .name); do
		vm_wait "$guest"
		# After a reboot nobody is at the door, whose unit then ends and would take sshd's folder with it.
		vm_run "$guest" sh -c 'sed -i "/^RuntimeDirectory=/a RuntimeDirectoryPreserve=yes" /etc/systemd/system/door.service &&
			systemctl --quiet unmask ssh && systemctl start ssh'
	done
}
