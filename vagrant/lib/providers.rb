require "rbconfig"

module Fulmar
  # A guest in the terms of VirtualBox and of libvirt.
  module Providers
    # On Apple's processors Vagrant's own Ruby may be an emulated x86 one, so the kernel has the last word.
    ARM = RbConfig::CONFIG["host_cpu"].match?(/arm64|aarch64/) ||
          (RbConfig::CONFIG["host_os"].include?("darwin") && `sysctl -n hw.optional.arm64 2>/dev/null`.strip == "1")

    # Debian 12, each for amd64 and arm64.
    BOXES = { virtualbox: "bento/debian-12", libvirt: "cloud-image/debian-12" }.freeze

    # VirtualBox's own choice, 10.0.2.0/24, is the LAN of the second AS.
    NAT_PREFIX = "10.3.0.0/24".freeze

    # The sizes are in MiB and GiB. VirtualBox's box has a large disk already.
    def self.configure(vm, memory:, cpus:, disk: nil, nics: [])
      vm.box = ENV.fetch("FULMAR_BOX", BOXES[:virtualbox])
      nics.each { |nic| plug(vm, nic) }

      vm.provider :virtualbox do |virtualbox|
        virtualbox.memory = memory
        virtualbox.cpus = cpus
        # With two drivers, another NIC than Vagrant's own may become eth0.
        virtualbox.default_nic_type = "virtio"
        virtualbox.linked_clone = true
        virtualbox.check_guest_additions = false
        virtualbox.customize ["modifyvm", :id, "--natnet1", NAT_PREFIX]
        # The demos set the clocks, and nothing else may step one while they run.
        virtualbox.customize ["setextradata", :id, "VBoxInternal/Devices/VMMDev/0/Config/GetHostTimeDisabled", "1"] if nics.any?
        # A NIC with a queue is a bridge's port. The first adapter is Vagrant's own.
        nics.each.with_index(2) do |nic, adapter|
          virtualbox.customize ["modifyvm", :id, "--nicpromisc#{adapter}", "allow-all"] if nic["queue"]
        end
      end

      vm.provider :libvirt do |libvirt, override|
        override.vm.box = ENV.fetch("FULMAR_BOX", BOXES[:libvirt])
        libvirt.memory = memory
        libvirt.cpus = cpus
        # Fedora's default, a user's session, cannot make networks.
        libvirt.qemu_use_session = false
        libvirt.machine_virtual_size = disk if disk
        boot_arm(libvirt) if ARM
      end
    end

    # Each network is a bare Ethernet segment, which the host has no address on. guest/nics configures the NICs.
    def self.plug(vm, nic)
      network = "fulmar.#{nic["network"]}"
      vm.network "private_network",
                 auto_config: false, mac: nic["mac"].delete(":"),
                 virtualbox__intnet: network, virtualbox__nic_type: "virtio",
                 libvirt__network_name: network, libvirt__forward_mode: "veryisolated", libvirt__dhcp_enabled: false,
                 libvirt__model_type: "virtio", libvirt__mtu: nic["mtu"]
    end

    # The plugin's defaults describe a PC.
    def self.boot_arm(libvirt)
      libvirt.machine_type = "virt"
      libvirt.cpu_mode = "host-passthrough"
      # libvirt refuses ACPI unless the firmware is in flash, which needs a file of variables for each guest.
      libvirt.features = []
      libvirt.loader = ENV.fetch("FULMAR_FIRMWARE", "/usr/share/qemu-efi-aarch64/QEMU_EFI.fd")
      libvirt.graphics_type = "none"
      libvirt.input type: "mouse", bus: "virtio"
    end
  end
end
