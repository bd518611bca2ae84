# Sourced by the other scripts here.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Where tools are kept between runs.
tools=${XDG_CACHE_HOME:-${HOME:-/tmp}/.cache}/lowp-ci

modules=(. internal/kernel/gen internal/release)

step() { printf '\n== %s (at %d s)\n' "$*" "$SECONDS"; }

fail() {
	echo "$*" >&2
	exit 1
}

# need COMMAND PACKAGE installs a Debian package unless its command is there.
need() {
	command -v "$1" >/dev/null && return
	apt-get update -qq
	apt-get install -y -qq "$2"
}

# scratch sets $work to a folder that goes when the script ends. A module cache is read-only.
scratch() {
	work=$(mktemp -d)
	trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
}

# copy_tree DIR copies the files that a commit of the working tree would hold.
copy_tree() {
	mkdir -p "$1"
	git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "$1"
}

# product_packages lists what is worth testing in every build mode. The manual's test builds
# its own programs for this machine, so it would only repeat itself.
product_packages() { go list ./... | grep -v /internal/testing/doctest; }
