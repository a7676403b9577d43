# shellcheck shell=bash
# How a Debian source package becomes a folder of sources. It needs neither root nor a change to apt's settings.

: "${here:?}" "${out:?}"

# apt-get with lists of its own, for the sources that go with the machine's Debian repositories.
apt_for_sources() {
    apt-get -qq -o "Dir::Etc::SourceList=$out/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null \
        -o "Dir::State::Lists=$out/apt/lists" -o "Dir::Cache=$out/apt/cache" \
        -o "APT::Sandbox::User=$(id -un)" "$@"
}

download() {
    if [[ -z ${has_lists:-} ]]; then
        mkdir -p "$out"/apt/{lists/partial,cache}
        # shellcheck disable=SC2016 # apt expands these.
        apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' |
            sort -u >"$out/apt/sources.list"
        apt_for_sources update
        has_lists=yes
    fi
    (cd "$out/archives" && apt_for_sources source --download-only --only-source --tar-only "$1")
}

# Unpacks the upstream archive of a package afresh, and enters its folder.
enter() {
    local sum archive folder=$out/sources/$1
    read -r sum archive < <(grep "  $1_" "$here/support/archives.txt")
    mkdir -p "$out/archives"
    [[ -f $out/archives/$archive ]] || download "$1"
    if ! sha256sum --check --status <<<"$sum  $out/archives/$archive"; then
        echo "error: $out/archives/$archive is missing, or its SHA-256 is not $sum" >&2
        exit 1
    fi
    rm -rf "$folder"
    mkdir -p "$folder"
    tar --extract --no-same-owner --strip-components=1 --file "$out/archives/$archive" --directory "$folder"
    cd "$folder" || exit
}
