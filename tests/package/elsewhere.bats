#!/usr/bin/env bats
# The package $FULMAR_DEB as a file, and copies that are installed where the checkout cannot be seen.
# shellcheck disable=SC2154 # helpers.bash sets variables.

bats_require_minimum_version 1.5.0
load ../helpers

setup() { cd "$BATS_TEST_TMPDIR" || return; }

# flood_demo_works PROGRAM
flood_demo_works() {
	# shellcheck disable=SC2016
	flood_demo flood unshare --mount sh -ec 'mount -t tmpfs none "$0" && cd / && exec "$@"' "$tests/.." "$1"
	holds demo.json .ok
}

@test "lintian finds no error and no warning" {
	lintian --allow-root --fail-on error,warning "$FULMAR_DEB"
}

@test "the package has the licences of what is linked into it" {
	dpkg-deb --extract "$FULMAR_DEB" root
	run -0 zgrep -E '^(aya|libsqlite3-sys|tokio) v' root/usr/share/doc/fulmar/third-party-notices.gz
	((${#lines[@]} == 3))
}

@test "the flood demo works from the package" {
	dpkg-deb --extract "$FULMAR_DEB" root
	flood_demo_works "$PWD/root/usr/bin/fulmar"
}

@test "the flood demo works from cargo install --git" {
	flood_demo_works "$FULMAR_FROM_GIT"
}
