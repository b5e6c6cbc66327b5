# Prints as JSON what Vagrant makes of the Vagrantfile in $VAGRANT_CWD for each provider, and what that provider's own
# validation objects to. It needs neither provider to be usable. With ARM=1 the host counts as arm64.
require "vagrant"

RbConfig::CONFIG["host_cpu"] = ENV["ARM"] ? "aarch64" : "x86_64"
# What is checked here is the configuration, which an older Vagrant can read too.
Vagrant.define_singleton_method(:require_version) { |*| } if ENV["ARM"]

environment = Vagrant::Environment.new(cwd: ENV.fetch("VAGRANT_CWD"))
Standin = Struct.new(:name, :config, :provider_config, :env, :ui)
settings = %i[virtualbox libvirt].to_h do |provider|
  machines = environment.vagrantfile.machine_names_and_options.map do |name, options|
    config = environment.vagrantfile.machine_config(name, provider, environment.boxes, nil, false)[:config]
    own = config.vm.get_provider_config(provider)
    # A copy, for libvirt's validation rewrites them.
    nics = config.vm.networks.filter_map { |type, nic| nic.dup if type == :private_network }
    errors = own.validate(Standin.new(name, config, own, environment, environment.ui)).values.flatten
    commands = provider == :virtualbox ? own.customizations.map { |_, words| words.join(" ") } : []
    memory = provider == :virtualbox ? commands.join(" ")[/--memory (\d+)/, 1].to_i : own.memory
    { name:, autostart: options.fetch(:autostart, true), box: config.vm.box, memory:, nics:, commands:, errors:,
      machine_type: (own.machine_type if provider == :libvirt) }
  end
  [provider, machines]
end
puts JSON.generate(settings)
