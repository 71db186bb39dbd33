"""Pairing, roles, revoking, and what the server knows of its devices."""

import json
import os
import stat
from pathlib import Path

import pytest
import zmq

import sightmark
from helpers import cli, ids_in, track_until, until
from sightmark.bench.serving import serving
from sightmark_edge.link.connection import Connection
from sightmark_protocol import keys, wire
from sightmark_protocol.endpoints import is_local
from sightmark_protocol.errors import ArgumentError, ServerUnavailableError
from sightmark_protocol.listener import Access, Listener
from sightmark_protocol.messages import StatusRequest


@pytest.fixture(scope="module")
def guarded(poster_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    with sightmark.Catalogue(folder) as catalogue:
        catalogue.add(poster_files["Coffee"])
    with serving(folder, "--always-keys", "--workers", "1") as served:
        yield folder, served.endpoint


def pair(folder, endpoint, name, *options):
    made = cli("keys", "add", folder, name, *options)
    assert cli("keys", "pair", endpoint, input=made.stdout).stderr == f"Paired with {endpoint}.\n"


@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "10.0.0.1", "eth0", "127.example.org", "localhost.example.org"]
)
def test_only_loopback_counts_as_local(host):
    assert not is_local(f"tcp://{host}:5577")
    assert all(
        map(is_local, ["tcp://127.0.0.1:*", "tcp://[::1]:1", "tcp://localhost:1", "ipc://a"])
    )
    with pytest.raises(ArgumentError, match="--allow"):  # it is refused before it would bind
        Listener(zmq.ROUTER, f"tcp://{host}:5577", Access())


def test_a_paired_device_queries_but_cannot_edit(guarded, poster_files):
    folder, endpoint = guarded
    pair(folder, endpoint, "kiosk")
    assert "Coffee (" in cli("recognize", endpoint, poster_files["Coffee"]).stdout
    refused = cli("remove", endpoint, "Coffee")
    assert (refused.returncode, "needs an admin key" in refused.stderr) == (1, True)
    assert "kiosk" in cli("keys", "list", folder).stdout
    for home in (folder / "keys", Path(os.environ["SIGHTMARK_HOME"], "paired")):
        assert {stat.S_IMODE(p.stat().st_mode) for p in (home, *home.iterdir())} == {0o600, 0o700}


def test_an_admin_enrols_and_removes_through_the_server(guarded, poster_files, tmp_path):
    folder, endpoint = guarded
    pair(folder, endpoint, "curator", "--admin")
    added = cli(
        "add", endpoint, poster_files["Cat"], "--title", "Chelsea", "--field", "a=b", "--json"
    )
    assert json.loads(added.stdout)["recognition"]["grade"] == "good"
    impostor = tmp_path / "Cat.png"
    impostor.write_bytes(poster_files["Astronaut"].read_bytes())
    assert "belongs to another picture" in cli("add", endpoint, impostor).stderr
    with sightmark.Client(endpoint) as client, sightmark.Catalogue(folder) as catalogue:
        assert client.recognize(poster_files["Cat"])[0].title == "Chelsea"
        assert (catalogue.objects()[0].images, catalogue.objects()[0].fields) == (
            ("Cat.png",),
            {"a": "b"},
        )
        removed = cli("remove", endpoint, "Cat", "ghost")
        assert (removed.returncode, "Removed 1 object" in removed.stderr) == (1, True)
        assert ids_in(client, poster_files["Cat"]) == []


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("none", "wants a key"), ("device", "unknown or revoked"), ("server", "pair it again")],
)
def test_a_wrong_key_says_so(guarded, fault, cause):
    right = keys.Keyring(guarded[0]).add(f"wrong {fault}", "query")
    other = bytes(range(32))
    code = {
        "none": None,
        "device": keys.Pairing(right.server_public, other).code,
        "server": keys.Pairing(keys.public_of(other), right.secret).code,
    }[fault]
    with (
        sightmark.Client(guarded[1], key=code) as client,
        pytest.raises(ServerUnavailableError, match=cause),
    ):
        client.status()


def test_revoking_cuts_a_live_connection_and_no_other(guarded):
    folder, endpoint = guarded
    keyring = keys.Keyring(folder)
    with zmq.Context() as context:
        stolen, kept = (
            Connection(context, endpoint, keyring.add(n, "query")) for n in ("stolen", "kept")
        )
        for each in (stolen, kept):
            until(lambda c=each: not c.tend() and c.try_send(wire.encode(StatusRequest(1))))
            until(each.try_receive)
        keyring.revoke("stolen")
        until(stolen.tend, seconds=2)
        assert "revoked" in until(lambda: stolen.tend() and stolen.refusal)
        assert not kept.tend()
        for each in (stolen, kept):
            each.close()


def test_a_backup_keeps_the_keys_and_keeps_them_private(guarded, tmp_path):
    code = keys.Keyring(guarded[0]).add("before the backup", "query").code
    assert cli("backup", guarded[0], tmp_path / "a.zip").returncode == 0
    sightmark.Catalogue.restore(tmp_path / "a.zip", tmp_path / "replica").close()
    private = [tmp_path / "a.zip", *(tmp_path / "replica/keys").iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    with (
        serving(tmp_path / "replica", "--always-keys", "--workers", "1") as served,
        sightmark.Client(served.endpoint, key=code) as client,
    ):
        assert client.status()[0].service == "replica"


def test_devices_lists_every_paired_one_and_its_health(guarded, shot):
    folder, endpoint = guarded
    keyring = keys.Keyring(folder)
    keyring.add("in a drawer", "query")

    def listed():
        lines = cli("devices", folder, "--json").stdout.splitlines()
        return {device["name"]: device for device in map(json.loads, lines)}

    with sightmark.Session(endpoint, key=keyring.add("headset", "query").code) as session:
        track_until(session, shot[0], lambda result: result.objects)
        devices = until(lambda: (found := listed())["headset"]["camera"] == "stalled" and found)
    assert devices["in a drawer"]["last_seen"] is None
    assert devices["headset"]["version"] == cli("--version").stdout.split()[1]
    assert (devices["headset"]["imu"], devices["headset"]["frames_per_second"]) == ("none", 0)
    assert devices["headset"]["free_disk_bytes"] > 0
    assert "never" in cli("devices", folder).stdout
