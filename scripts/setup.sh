# Set-up that the other scripts share, by sourcing this file.
# shellcheck shell=bash

say() { printf '%s\n' "$*" >&2; }

have() { command -v "$1" >/dev/null 2>&1; }

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# install_packages APT DNF PACMAN ZYPPER APK: each argument lists that manager's names for the same things.
# shellcheck disable=SC2086
install_packages() {
    if have apt-get; then
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1
    elif have dnf; then
        as_root dnf install -y $2
    elif have pacman; then
        as_root pacman -S --needed --noconfirm $3
    elif have zypper; then
        as_root zypper --non-interactive install $4
    elif have apk; then
        as_root apk add $5
    else
        say "Found none of apt-get, dnf, pacman, zypper and apk."
        return 1
    fi >&2
}

# vulkan_manifests KIND: the driver or layer manifests in the folders that the Vulkan loader searches.
vulkan_manifests() {
    local folders folder
    IFS=: read -ra folders <<<"${XDG_CONFIG_DIRS:-/etc/xdg}:/etc:${XDG_DATA_HOME:-${HOME:-}/.local/share}:${XDG_DATA_DIRS:-/usr/local/share:/usr/share}"
    for folder in "${folders[@]}"; do
        compgen -G "$folder/vulkan/$1/*.json" || true
    done
}

have_vulkan_loader() {
    local folders folder
    IFS=: read -ra folders <<<"${LD_LIBRARY_PATH:-}"
    for folder in "${folders[@]}" /usr/lib /usr/lib64 /usr/lib/*-linux-* /usr/local/lib; do
        [ -e "$folder/libvulkan.so.1" ] && return
    done
    return 1
}

have_vulkan_driver() {
    [ -n "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}${VK_ADD_DRIVER_FILES:-}$(vulkan_manifests icd.d)" ]
}

# Windows and macOS always have a driver that wgpu can use.
ensure_gpu_driver() {
    [ "$(uname -s)" = Linux ] || return 0
    if ! have_vulkan_driver; then
        say "No Vulkan driver found. Installing Mesa's lavapipe, which runs on the CPU."
        install_packages "libvulkan1 mesa-vulkan-drivers" "vulkan-loader mesa-vulkan-drivers" \
            "vulkan-icd-loader vulkan-swrast" "libvulkan1 libvulkan_lvp" "vulkan-loader mesa-vulkan-swrast"
    elif ! have_vulkan_loader; then
        say "Found a Vulkan driver but no loader. Installing the loader."
        install_packages libvulkan1 vulkan-loader vulkan-icd-loader libvulkan1 vulkan-loader
    fi || say "That failed. If no adapter is found, install the Vulkan loader and your GPU's driver, or lavapipe."
    # Mesa complains on stderr when this is unset, as it is in containers.
    export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-${TMPDIR:-/tmp}}"
}

# The features `glsl` and `spirv` build glslang and SPIRV-Tools.
ensure_cxx_compiler() {
    [ "$(uname -s)" = Linux ] || return 0
    if [ -z "${CXX:-}" ] && ! have c++; then
        say "No C++ compiler found. Installing g++."
        install_packages g++ gcc-c++ gcc gcc-c++ g++ || say "That failed. Install a C++17 compiler, or set CXX."
    fi
}
