require "fileutils"
require "json"
require "pathname"
require "rubygems/package"
require "vagrant/util/keypair"

module Fulmar
  # A mistake that the user can mend, shown without a backtrace.
  class Error < Vagrant::Errors::VagrantError
    def initialize(text)
      @text = text
      super()
    end

    def error_message = @text
  end

  # What the host gives the guests: the source for the builder, and the package and scripts for the others.
  class Kit
    VERSION = 1
    # What `make deb` has no use for, and may be huge.
    NO_SOURCE = %w[build target tests vagrant].freeze

    # In the order in which they start, which ends with the conductor.
    attr_reader :machines

    def initialize(folder, package = nil)
      @folder = Pathname(folder).expand_path
      @state = @folder / ".vagrant/fulmar"
      @given = Pathname(package).expand_path unless package.to_s.empty?
      raise Error, "FULMAR_DEB names #{@given}, which is no file. Unset it to have one built." if @given && !@given.file?

      listed = read_machines
      conductor = listed.find { |machine| machine["ledger"] } || listed.first
      @machines = listed - [conductor] + [conductor]
    end

    def conductor = machines.last

    def package = @given || built_package

    def package? = package.file?

    # Yields a file for the block to fill, which becomes the package only once it is whole.
    def store_package
      @state.mkpath
      yield part = built_package.sub_ext(".part")
      part.rename(built_package)
    end

    # Writes a tar archive of the checkout as it is, edits included.
    def pack_source(io)
      root = @folder.parent
      tops = root.children.reject { |top| top.basename.to_s.start_with?(".") || NO_SOURCE.include?(top.basename.to_s) }
      pack(io, tops.flat_map { |top| tree(top, root) } + tree(@folder / "guest/build", root))
    end

    # Writes a tar archive of what guest/provision expects beside it.
    def pack_guest(io, name)
      raise Error, "There is no package yet. Run `vagrant up deb_builder`, or name one in FULMAR_DEB." unless package?

      make_key
      files = tree(@folder / "guest", @folder / "guest") + %w[network.toml machines.json].map { |it| [it, @folder / it] }
      files += [["fulmar.deb", package], ["key.pub", @state / "key.pub"]]
      files << ["key", @state / "key"] if name == conductor["name"]
      pack(io, files)
    end

    private

    def built_package = @state / "fulmar.deb"

    def read_machines
      file = @folder / "machines.json"
      list = JSON.parse(file.read)
      return list["machines"] if list.is_a?(Hash) && list["version"] == VERSION

      raise JSON::ParserError
    rescue JSON::ParserError, Errno::ENOENT
      raise Error, "#{file} is no list of machines of version #{VERSION}. Write it with `fulmar lab machines network.toml`."
    end

    # The key with which the conductor reaches the other guests.
    def make_key
      return if (@state / "key.pub").file?

      @state.mkpath
      _, secret, openssh = Vagrant::Util::Keypair.create
      (@state / "key").binwrite(secret, perm: 0o600)
      (@state / "key.pub").binwrite("#{openssh.strip}\n")
    end

    def tree(top, root) = top.find.select(&:file?).map { |file| [file.relative_path_from(root).to_s, file] }

    # Windows keeps no mode, so a script is known by its first line.
    def pack(io, files)
      Gem::Package::TarWriter.new(io) do |tar|
        files.each do |name, file|
          content = file.binread
          tar.add_file_simple(name, content.start_with?("#!/") ? 0o755 : 0o644, content.bytesize) { |it| it.write(content) }
        end
      end
    end
  end
end
