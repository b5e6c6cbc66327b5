require "tempfile"

module Fulmar
  # Carries an archive from the kit into a guest, and runs a script of it there.
  class Provisioner < Vagrant.plugin("2", :provisioner)
    class Config < Vagrant.plugin("2", :config)
      attr_accessor :kit, :demo
    end

    private

    # The block writes the archive, which replaces `folder`. Only root may enter that, for it may hold a key.
    def unpack_into(folder)
      Tempfile.create("fulmar", binmode: true) do |archive|
        yield archive
        archive.close
        machine.communicate.upload(archive.path, "fulmar.tar")
      end
      # Uploads go to the home of Vagrant's user, which sudo would leave.
      machine.communicate.execute(<<~SHELL)
        sudo rm -rf #{folder} && sudo install -d -m 700 #{folder} &&
          sudo tar --extract --touch --no-same-owner --file ~/fulmar.tar --directory #{folder} && rm ~/fulmar.tar
      SHELL
    end

    def run(command)
      machine.communicate.sudo(command) { |_, text| machine.ui.detail(text.chomp) }
    end
  end

  # Builds the package, fetches it, and halts the guest, whose memory the others need.
  class Build < Provisioner
    def provision
      # libvirt provisions a guest that was already running twice, and the first time has halted it.
      return unless machine.state.id == :running

      unpack_into("/usr/src/fulmar") { |archive| config.kit.pack_source(archive) }
      run("/usr/src/fulmar/vagrant/guest/build /var/tmp/fulmar.deb")
      config.kit.store_package { |file| machine.communicate.download("/var/tmp/fulmar.deb", file.to_s) }
      machine.action(:halt)
    end
  end

  # Makes a guest the router or host that it is named after.
  class Install < Provisioner
    def provision
      unpack_into("/opt/fulmar-lab") { |archive| config.kit.pack_guest(archive, machine.name.to_s) }
      run("/opt/fulmar-lab/provision #{machine.name}")
    end
  end

  # Runs a demo. A guest's clock stands still while the laptop sleeps, so it brings the host's.
  class Demo < Provisioner
    def provision = run("/opt/fulmar-lab/demo --time #{Time.now.to_i} #{config.demo}")
  end

  class Plugin < Vagrant.plugin("2")
    name "fulmar"

    { fulmar_build: Build, fulmar_install: Install, fulmar_demo: Demo }.each do |type, implementation|
      config(type, :provisioner) { Provisioner::Config }
      provisioner(type) { implementation }
    end
  end
end
