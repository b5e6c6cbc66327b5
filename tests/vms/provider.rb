# A Vagrant provider for the guests of scripts/vm.bash, which the tests boot themselves. With it `vagrant provision`
# runs the real Vagrantfile's provisioners where no box can be had.
require "open3"

module TestGuests
  HELPER = File.expand_path("../../scripts/vm.bash", __dir__)

  # The command line that calls one of the helper's functions.
  def self.helper(*words) = ["bash", "-c", 'source "$0" && "$@"', HELPER, *words.map(&:to_s)]

  class Provider < Vagrant.plugin("2", :provider)
    def initialize(machine)
      @machine = machine
    end

    def running? = File.exist?(File.join(ENV.fetch("VM_DIR"), @machine.name.to_s))

    def state = Vagrant::MachineState.new(running? ? :running : :not_created, "", "")

    def ssh_info = { host: @machine.name.to_s, port: 22, username: "root" }

    def action(name)
      steps = Vagrant::Action::Builder.new
      return steps unless running?

      case name
      when :provision then steps.use(Vagrant::Action::Builtin::Provision)
      when :halt then steps.use(->(_) { system(*TestGuests.helper("vm_stop", @machine.name), exception: true) })
      end
    end
  end

  class Communicator < Vagrant.plugin("2", :communicator)
    def initialize(machine)
      @machine = machine
    end

    def ready? = true

    def execute(command, options = nil)
      Open3.popen2e(*shell(command)) do |input, output, process|
        input.close
        output.each_line { |line| block_given? ? yield(:stdout, line) : warn(line) }
        unless process.value.success? || options&.dig(:error_check) == false
          raise Fulmar::Error, "This failed on #{@machine.name}: #{command}"
        end

        process.value.exitstatus
      end
    end
    alias sudo execute

    def upload(from, to) = system(*shell("cat >#{to.shellescape}"), in: from, exception: true)

    def download(from, to) = system(*shell("cat #{from.shellescape}"), out: to, exception: true)

    private

    def shell(command) = TestGuests.helper("vm_run", @machine.name, "bash", "-c", command)
  end

  class Plugin < Vagrant.plugin("2")
    name "test guests"
    provider(:test_guests, box_optional: true) { Provider }
    communicator(:test_guests) { Communicator }
  end
end

Vagrant.configure("2") { |config| config.vm.communicator = :test_guests }
