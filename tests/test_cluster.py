import json
import shutil
import threading

import pytest
import zmq

import sightmark
from helpers import cli, photograph, until
from sightmark.bench.local_cluster import kill_a_worker, local_cluster
from sightmark.bench.serving import serving
from sightmark.simulator import town
from sightmark_protocol.errors import ClusterError
from sightmark_server.cluster import connecting

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def dask():
    with local_cluster(2) as client:
        yield client


@pytest.fixture(scope="module")
def photos(posters, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number, each in enumerate(town.visit(posters, 4, 36, seed=0)):
        (folder / f"{number:02}.jpg").write_bytes(each.jpeg)
    return folder


def stored(catalogue):
    query = "SELECT name, sha256, corners, checksum FROM pictures ORDER BY name"
    with catalogue._database.reading():
        return list(map(tuple, catalogue._database.execute(query)))


def work_done(dask):
    return sum(dask.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.slow
def test_a_job_outlasts_a_killed_worker_and_gives_the_same_catalogue(dask, photos, empty, tmp_path):
    empty.add(photos)
    dask.wait_for_workers(2)
    with sightmark.Catalogue(tmp_path / "spread") as spread:
        killer = threading.Timer(0.4, kill_a_worker, [dask])
        with spread.on_cluster(dask.scheduler.address):
            killer.start()
            spread.add(photos)
            killer.join()
        assert stored(spread) == stored(empty) and len(stored(spread)) == 48
        assert not spread.check().mended


def test_a_shared_folder_that_times_out_fails_the_job_and_does_not_hang_it(dask, empty):
    def read(_):
        raise TimeoutError("the shared folder")

    with empty.on_cluster(dask.scheduler.address), pytest.raises(TimeoutError, match="shared"):
        list(empty._writer.database.mapped(read, [1]))


@pytest.mark.slow
def test_commands_add_mine_and_rebuild_on_the_cluster(dask, photos, empty, tmp_path):
    dask.wait_for_workers(2)
    shutil.copytree(photos, tmp_path / "few", ignore=shutil.ignore_patterns("[2-4]*"))
    empty.mine(tmp_path / "few")

    def run(*arguments):
        before = work_done(dask)
        done = cli(*arguments, "--cluster", dask.scheduler.address, cwd=tmp_path)
        assert work_done(dask) > before
        return done

    assert "3 objects" in run("mine", "few", "mined").stdout
    shutil.rmtree(tmp_path / "mined/index")
    assert "indexed again" in run("check", "mined").stderr
    with sightmark.Catalogue(tmp_path / "mined") as mined:
        assert stored(mined) == stored(empty)
    (tmp_path / "bad.jpg").write_text("no picture")
    added = run("add", "added", "few/00.jpg", "bad.jpg", "--json")
    assert [json.loads(line)["status"] for line in added.stdout.splitlines()] == ["added", "failed"]


def test_shards_answer_as_one_server_and_say_when_one_is_missing(
    dask, posters, poster_files, empty
):
    dask.wait_for_workers(2)
    empty.add(poster_files["Coffee"], poster_files["Cat"])
    frame, _ = photograph({"Astronaut": posters["Astronaut"]})
    with (
        serving(empty, "--workers", "1", "--cluster", dask.scheduler.address) as served,
        sightmark.Client(served.endpoint) as client,
    ):
        assert client.recognize(frame) == []
        empty.add(poster_files["Astronaut"])
        empty.wait_for_merges()
        found, (expected,) = client.recognize(frame), empty.recognize(frame)
        assert not found.partial and found[0].id == expected.id == "Astronaut"
        assert abs(found[0].corners[0][0] - expected.corners[0][0]) < 0.5

        listed = dask.run(
            lambda dask_worker: [getattr(p, "endpoint", None) for p in dask_worker.plugins.values()]
        )
        with zmq.Context() as context, context.socket(zmq.DEALER) as stranger:
            stranger.linger = 0
            stranger.connect(next(filter(None, next(iter(listed.values())))))
            stranger.send(b"anything")
            assert not stranger.poll(200)

        kill_a_worker(dask)
        assert client.recognize(frame).partial
        assert (
            until(lambda: not (found := client.recognize(frame)).partial and found)[0].id
            == "Astronaut"
        )
        until(lambda: served.log.read_text().count('"ready": 2') == 2, 90)
        assert not client.recognize(frame).partial


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("tcp://192.0.2.1:8786", "must use tls://"),
        ("scheduler.test:8786", "must use tls://"),
        ("nowhere", "is like"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_connection(address, cause):
    with pytest.raises(ClusterError, match=cause):
        connecting._refuse_unsafe(address)


def test_a_cluster_over_tls(photos, tmp_path, monkeypatch):
    import dask.config
    from distributed import Security

    made = Security.temporary()
    for name, text in (("cert", made.tls_ca_file), ("key", made.tls_client_key)):
        (tmp_path / name).write_text(text)
    settings = {
        "ca_file": "cert",
        **{
            f"{role}__{name}": name
            for role in ("scheduler", "worker", "client")
            for name in ("cert", "key")
        },
    }
    for name, file in settings.items():
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{name.upper()}", str(tmp_path / file))
    with (
        dask.config.set(
            {
                f"distributed.comm.tls.{n.replace('__', '.')}": str(tmp_path / f)
                for n, f in settings.items()
            }
        ),
        local_cluster(1, "tls") as client,
    ):
        address = client.scheduler.address
        done = cli("add", tmp_path / "catalogue", photos / "00.jpg", "--cluster", address)
        assert address.startswith("tls://") and done.returncode == 0 and work_done(client) > 0
