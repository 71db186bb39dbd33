#!/usr/bin/env bash
# Sets up Raspberry Pi OS Bookworm, or Debian 12, to track from boot. It can be run again to upgrade.
set -euo pipefail

usage() {
    cat >&2 <<'TEXT'
usage: sudo firmware-config/install-pi.sh PROFILE [OPTION...]

PROFILE is pi-head-mounted, pi-kiosk, usb-robot, or a file. One already installed is kept.
  --server ENDPOINT   the server to ask, such as tcp://host:5577
  --with-server       run a server on this device too; pi-kiosk implies it
  --uart              free GPIO 14 and 15 for a serial IMU or GPS
  --root FOLDER       put the files below this folder, and start nothing
TEXT
    exit 2
}

here=$(cd "$(dirname "$0")" && pwd)
profile='' server='' root='' with_server=false uart=false
while [ $# -gt 0 ]; do
    case $1 in
        --server) server=${2:?an endpoint must follow --server}; shift ;;
        --root) root=$(realpath -m "${2:?a folder must follow --root}"); shift ;;
        --with-server) with_server=true ;;
        --uart) uart=true ;;
        -*) usage ;;
        *) profile=$1 ;;
    esac
    shift
done
[ "$profile" != pi-kiosk ] || with_server=true
[ -f "$profile" ] || profile=$here/profiles/$profile.toml
[ -f "$profile" ] || usage
[ "$(id -u)" = 0 ] || { echo "Run this with sudo." >&2; exit 1; }
[[ $server =~ ^(tcp://[][A-Za-z0-9.:,/_-]+)?$ ]] || { echo "--server needs tcp://HOST:PORT" >&2; exit 2; }

venv=$root/opt/sightmark
settings=$root/etc/sightmark/profile.toml
boot=$root/boot/firmware

install_packages() {
    local packages=(
        python3-venv python3-numpy python3-opencv python3-zmq python3-msgpack python3-serial
        python3-nmea2 python3-yaml fontconfig fonts-dejavu-core fonts-droid-fallback libfribidi0
    )
    apt-get update -qq
    if apt-cache show python3-picamera2 >/dev/null 2>&1; then packages+=(python3-picamera2); fi
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${packages[@]}" >/dev/null

    /usr/bin/python3 -m venv --system-site-packages "$venv"
    # picamera2 and OpenCV work only with the system's numpy, so pip must not replace it.
    local wanted=(-r "$here/requirements-device.txt")
    wanted+=("numpy==$(/usr/bin/python3 -c 'import numpy; print(numpy.__version__)')")
    if $with_server; then wanted+=('numba>=0.60' 'prometheus-client>=0.20'); fi
    "$venv/bin/pip" install --quiet "${wanted[@]}"
    "$venv/bin/pip" install --quiet --no-deps --force-reinstall "$here/.."
}

install_files() {
    mkdir -p "$root/usr/local/bin"
    ln -sf "$venv/bin/sightmark" "$root/usr/local/bin/sightmark"
    install -D -m 644 -t "$root/etc/udev/rules.d" "$here"/udev/*.rules
    install -D -m 644 -t "$root/etc/systemd/system" "$here"/systemd/*.service
    [ -f "$settings" ] || install -D -m 644 "$profile" "$settings"
    [ -z "$server" ] || sed -i "s|^server *=.*|server = \"$server\"|" "$settings"
}

include_at_boot() {
    cp "$here/boot/$1" "$boot/sightmark-$1"
    grep -qxF "include sightmark-$1" "$boot/config.txt" ||
        printf '\n[all]\ninclude sightmark-%s\n' "$1" >>"$boot/config.txt"
}

set_up_boot() {
    cp -n "$boot/config.txt" "$boot/config.txt.before-sightmark" || true
    cp -n "$boot/cmdline.txt" "$boot/cmdline.txt.before-sightmark" || true
    if grep -q '^driver *= *"iio"' "$settings"; then include_at_boot mpu6050.txt; fi
    if $uart; then
        include_at_boot uart.txt
        sed -i -E 's/console=serial0,[0-9]+ ?//' "$boot/cmdline.txt"
    fi
    # The console's cursor would blink through the picture.
    if grep -q '^output *= *"screen"' "$settings" && ! grep -q vt.global_cursor "$boot/cmdline.txt"; then
        sed -i '1s/$/ vt.global_cursor_default=0 consoleblank=0/' "$boot/cmdline.txt"
    fi
}

start_services() {
    id sightmark >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/sightmark --shell /usr/sbin/nologin sightmark
    usermod --append --groups video,dialout,plugdev sightmark
    install -d -m 750 -o sightmark -g sightmark /var/lib/sightmark
    udevadm control --reload
    udevadm trigger --action=add --subsystem-match=iio --subsystem-match=usb-serial
    local services=(sightmark-edge)
    if $with_server; then
        runuser -u sightmark -- "$venv/bin/python" -Pc \
            'import sightmark; sightmark.Catalogue("/var/lib/sightmark/catalogue").close()'
        services+=(sightmark-server)
    fi
    systemctl daemon-reload
    systemctl enable "${services[@]}"
    systemctl restart --no-block "${services[@]}"
}

install_packages
install_files
if [ -f "$boot/config.txt" ]; then set_up_boot; fi
[ -n "$root" ] || start_services

echo "Installed. The profile is $settings."
if $with_server; then
    echo "Add pictures:  sudo -u sightmark sightmark add /var/lib/sightmark/catalogue FOLDER"
else
    echo "On the server: sightmark keys add CATALOGUE $(uname -n)"
    echo "Then here:     sudo -u sightmark sightmark keys pair ${server:-ENDPOINT} CODE"
fi
echo "Then reboot. 'journalctl -fu sightmark-edge' shows how it goes."
