# A lab with a ledger, issuers and a funded account on every node. Needs helpers.bash.
# `network market` builds tests/networks/market.toml, and returns once every issuer has listed its links.
# shellcheck shell=bash

# market_with TOML [VARIABLE=VALUE]...: the same, with more tables at the end of the file.
market_with() { more_network=$1 network market "${@:2}"; }

# as_node NODE SUBCOMMAND...: runs a fulmar command there, with that node's configuration and so its account.
as_node() { on "$1" fulmar "${@:2}" --config "$(fulmar lab config "$1")"; }

# as_admin SUBCOMMAND...: the same, with the account that may set roots.
as_admin() { on "$(market_fact ledger)" fulmar "$@" --config "$(market_fact config)"; }

# market_fact ledger|url|admin|config
market_fact() { fulmar lab show --json | jq --raw-output ".market.$1"; }

# account NODE: its address and balance, as JSON.
account() { as_node "$1" account show --json; }

# issuer_is ROUTER CONDITION
issuer_is() { router_status "$1" | holds /dev/stdin ".issuer | $2"; }

# cut_off NODE, reconnect NODE: takes away or gives back its way to the ledger.
cut_off() { on wire.market ip link set "to-$1" nomaster; }
reconnect() { on wire.market ip link set "to-$1" master bridge; }

# has_logged NODE TEXT: NODE may be `ledger`.
has_logged() { [[ $(fulmar lab log "$1") == *"$2"* ]] || fail "$1 has not logged: $2"; }
