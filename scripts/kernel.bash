# Finds a kernel's image, modules and configuration. Needs lib.bash.
# shellcheck shell=bash disable=SC2034,SC2154

# Prints the release that an x86 image names in its header.
release_in_image() {
	[[ $(dd if="$1" bs=1 skip=$((0x202)) count=4 status=none | tr -d '\0') == HdrS ]] || return 0
	local offset
	offset=$(od --address-radix n --skip-bytes $((0x20e)) --read-bytes 2 --format u2 "$1")
	dd if="$1" bs=1 skip=$((offset + 0x200)) count=64 status=none | tr '\0' ' ' | awk '{ print $1; exit }'
}

# first_of TEST PATH...: prints the first that passes, if any does.
first_of() {
	local path
	for path in "${@:2}"; do
		if test "$1" "$path"; then realpath "$path" && return; fi
	done
}

# find_kernel 6.1|6.12|IMAGE|TREE [MODULES]: sets $kernel_image and $kernel_release, and where they exist
# $kernel_config, $kernel_modules (a lib/modules/RELEASE) and $kernel_tree.
find_kernel() {
	kernel_image=$1 kernel_tree='' kernel_modules=''
	if [[ $1 =~ ^(6\.1|6\.12)$ ]]; then
		kernel_image=$("$repo/scripts/guest-kernel" "$1") || die "cannot fetch Debian's Linux $1"
	elif [[ -d $1 ]]; then
		kernel_image=$(first_of -f "$1"/arch/{x86/boot/bzImage,arm64/boot/Image})
		[[ $kernel_image ]] || die "$1 has no arch/x86/boot/bzImage or arch/arm64/boot/Image; build the kernel first"
	fi
	[[ -f $kernel_image ]] || die "there is no kernel $1; name 6.1, 6.12, a kernel image or a build tree"
	[[ -r $kernel_image ]] || die "$1 is closed to $(id -un); have root make a readable copy"
	kernel_image=$(realpath "$kernel_image")

	local folder=${kernel_image%/*}
	if [[ -f ${folder%/arch/*/boot}/include/config/kernel.release ]]; then
		kernel_tree=${folder%/arch/*/boot}
		kernel_release=$(<"$kernel_tree/include/config/kernel.release")
		kernel_config=$(first_of -f "$kernel_tree/.config")
	else
		kernel_release=$(release_in_image "$kernel_image")
		: "${kernel_release:=$(basename "${kernel_image##*/vmlinuz-}")}"
		kernel_config=$(first_of -f "$folder"/{"config-$kernel_release",config})
		kernel_modules=$(first_of -d {"$folder/..","$folder",}/{,usr/}lib/modules/"$kernel_release")
	fi
	[[ ${2:-} ]] || return 0
	[[ -f $2/modules.dep ]] || die "$2 has no modules.dep; name a lib/modules/RELEASE, and run depmod on it"
	kernel_modules=$(realpath "$2")
}

# stage_modules ROOT: makes ROOT a place where `modprobe --dirname` finds that kernel's modules.
stage_modules() {
	local staged=$1/lib/modules/$kernel_release module
	mkdir -p "${staged%/*}"
	if [[ $kernel_modules && -f $kernel_modules/modules.dep.bin ]]; then
		ln -s "$kernel_modules" "$staged"
		return
	fi
	mkdir "$staged"
	if [[ $kernel_modules ]]; then
		# A package that was only unpacked has no index yet.
		ln -s "$kernel_modules"/{kernel,modules.order,modules.builtin*} "$staged"
	elif [[ $kernel_tree && -f $kernel_tree/modules.order ]]; then
		# The list names each module's .ko, or from Linux 6.2 its .o. Other .ko files are left from older builds.
		while read -r module; do
			module=$kernel_tree/${module%.*}.ko
			[[ ! -f $module ]] || ln -s "$module" "$staged"
		done <"$kernel_tree/modules.order"
	fi
	[[ ! $kernel_tree ]] || find "$kernel_tree" -maxdepth 1 -name 'modules.builtin*' -exec ln -sf -t "$staged" {} +
	depmod --basedir "$1" "$kernel_release" 2>/dev/null || true
}
