#!/usr/bin/env bats
# `fulmar backup` and `fulmar restore`. More roles are restored in runbook.bats.
# shellcheck disable=SC2154 # `run --separate-stderr` sets $stderr.

bats_require_minimum_version 1.5.0
load helpers
load market

setup() { lab_setup; }
teardown() { lab_teardown; }

# listing FOLDER: each file's path, type, mode, owner and content.
listing() { find "$1" -printf '%p %y %m %U:%G\n' -type f -exec sha256sum {} + | sort; }

# key_server_files [STATE FOLDER]: these need no network.
key_server_files() {
	fulmar key-server init --dir etc --as 64496 --prefix 192.0.2.0/24 --address 127.0.0.1:30260 --state-dir "${1:-state}" >/dev/null
}

@test "an issuer that loses its disk honours old reservations, keeps its account, and gives out no ResID twice" {
	more_network='
		[market]
		ledger = "bob"
		sellers = ["core"]
		issuer = { horizon = "10m", lot = "5m", granularity = "1s", poll = "200ms" }
	' network line 'rate="1gbit"'
	serve bob
	folder=$(as_dir core) address=$(account core | jq .address)
	grant core 1 2 10mbit early.res
	as_node core backup "$PWD/backup"
	grant core 1 2 10mbit late.res

	# Another agent's backup of the same state folder could bring the store back without a hold.
	key_server_files "$folder/state"
	run -0 fulmar backup --config etc/fulmar.toml other
	[[ $output == *'.sqlite" is left out'* && ! $(find other -name 'grants-*.sqlite') && $(find backup -name 'grants-*.sqlite') ]]

	run -1 on core fulmar restore backup
	[[ $output == *'is running; stop it first'* ]]

	fulmar lab stop core --kill
	as_node core detach
	rm -r "$folder"
	fulmar restore backup --json >restored.json
	holds restored.json ".held_until > $EPOCHSECONDS + 600"
	fulmar lab start core
	eventually issuer_is core ".registered and .address == $address and .held_until != null and .listings == 0"
	eventually links_are_up a core b
	for reservation in early.res late.res; do
		earlier=$(counted core reserved)
		delivers alice bob --reservation $reservation
		holds flow.json ".sent == $(counted core reserved) - $earlier"
	done
	run -1 grant core 1 2 10mbit again.res
	[[ $output == *'restored from a backup'* ]]
	grant core 1 2 10mbit ahead.res --start "$(jq .held_until restored.json)"

	# A hold survives the next backup, whatever its restore is told.
	as_node core backup "$PWD/second"
	fulmar lab stop core
	rm -r "$folder"
	fulmar restore second --hold 0s --json | holds /dev/stdin ".held_until == $(jq .held_until restored.json)"

	# Without the hold, two customers share one policer.
	rm -r "$folder"
	fulmar restore backup --hold 0s
	grant core 1 2 10mbit again.res
	holds again.res ".res_id == $(jq .res_id late.res)"
}

@test "files come back with their modes, owners and links, and the backup is closed to others" {
	key_server_files
	mkdir -m 750 vault state
	mv etc/server.key vault && ln -s "$PWD/vault/server.key" etc/server.key
	chown 1234:5678 etc/server.pem && chmod 640 etc/server.pem
	echo kept >state/note
	listing etc >before && listing vault >>before && listing state >>before

	(umask 0 && fulmar backup --config etc/fulmar.toml backup)
	[[ ! $(find backup -perm /077) ]]
	rm -r etc vault state
	fulmar restore --check backup
	[[ ! -e etc ]]
	fulmar restore backup
	diff before <(listing etc && listing vault && listing state)
	fulmar key-server renew --config etc/fulmar.toml
}

@test "a restore replaces nothing, and refuses a backup that is damaged or unfinished" {
	key_server_files
	fulmar backup --config etc/fulmar.toml backup
	echo '# edited' >>etc/fulmar.toml
	rm etc/server.key
	run -1 fulmar restore backup
	[[ $output == *'nothing was restored'*fulmar.toml* && ! -e etc/server.key ]]
	fulmar restore backup --keep-existing --json |
		holds /dev/stdin ".restored == [\"$PWD/etc/server.key\"] and .kept == [\"$PWD/etc/fulmar.toml\"]"
	grep -q edited etc/fulmar.toml

	rm -r etc
	echo >>"backup/files$PWD/etc/server.key"
	run -1 fulmar restore backup
	[[ $output == *'server.key" has changed'* && ! -e etc ]]
	rm backup/manifest.json
	run -2 fulmar restore --check backup
	[[ $output == *'has no manifest.json'* ]]
}

@test "a restore follows its own user's link where there was a folder, and no other's" {
	key_server_files
	mkdir state elsewhere && echo planted >state/note
	fulmar backup --config etc/fulmar.toml backup
	rm -r state
	ln -s elsewhere state && chown --no-dereference 1234 state
	run -1 fulmar restore backup --keep-existing
	[[ $output == *"another user's link"* && ! -e elsewhere/note ]]
	chown --no-dereference 0 state
	fulmar restore backup
	[[ -e elsewhere/note ]]
}

@test "a backup warns of a file that the configuration names and that is missing" {
	key_server_files
	run -0 --separate-stderr fulmar backup --config etc/fulmar.toml whole
	[[ ! $stderr ]]
	rm etc/server.key
	run -0 --separate-stderr fulmar backup --config etc/fulmar.toml partial
	[[ $stderr == *'server.key", which is missing'* ]]
}

@test "a backup takes a new folder outside what it copies, and leaves none behind when it fails" {
	key_server_files
	mkdir state taken
	run -2 fulmar backup --config etc/fulmar.toml taken
	run -1 fulmar backup --config etc/fulmar.toml state/backup
	[[ $output == *'a part of itself'* && ! -e state/backup ]]
	printf 'SQLite format 3\0%0200d' 0 >state/broken.sqlite
	run -1 fulmar backup --config etc/fulmar.toml backup
	[[ $output == *broken.sqlite* && ! -e backup ]]
}
