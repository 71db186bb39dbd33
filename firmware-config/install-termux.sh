#!/usr/bin/env bash
# Sets up Termux on Android to track. It can be run again to upgrade.
#   bash firmware-config/install-termux.sh [tcp://SERVER:5577]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
server=${1:-}
[[ $server =~ ^(tcp://[][A-Za-z0-9.:,/_-]+)?$ ]] || { echo "usage: $0 [tcp://HOST:PORT]" >&2; exit 2; }
command -v pkg >/dev/null || { echo "Run this inside Termux." >&2; exit 1; }
venv=$HOME/.local/share/sightmark
settings=$HOME/sightmark.toml

pkg install -y x11-repo  # OpenCV is in there
pkg install -y python python-pip python-numpy opencv-python python-msgpack python-pillow libzmq \
    termux-api clang cmake ninja pkg-config

python -m venv --system-site-packages --upgrade "$venv"
# pyzmq has no package here, and gets built. Tracking needs neither HEIC nor MCAP's compressors.
mapfile -t wanted < <(grep -vE '^(#|pi-heif|mcap)' "$here/requirements-device.txt")
"$venv/bin/pip" install --quiet "${wanted[@]}"
"$venv/bin/pip" install --quiet --no-deps --force-reinstall "$(grep ^mcap "$here/requirements-device.txt")" "$here/.."
ln -sf "$venv/bin/sightmark" "$PREFIX/bin/sightmark"

[ -f "$settings" ] || cp "$here/profiles/android-handheld.toml" "$settings"
[ -z "$server" ] || sed -i "s|^server *=.*|server = \"$server\"|" "$settings"

cat <<TEXT
Installed. The profile, $settings, says how to set up the camera's and the sensors' apps.
On the server: sightmark keys add CATALOGUE phone
Then here:     sightmark keys pair ${server:-ENDPOINT} CODE
               sightmark doctor ~/sightmark.toml
               termux-wake-lock; sightmark track ~/sightmark.toml
TEXT
