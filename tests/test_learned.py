import json

import numpy as np
import pytest

import sightmark
from helpers import cli, ids_in
from sightmark.simulator import town
from sightmark_protocol import pictures
from sightmark_protocol.errors import ModelError
from sightmark_server.learned import preparing
from sightmark_server.learned.model import Model

safetensors = pytest.importorskip("safetensors.numpy")
WIDTH = 48


def tiny_weights(seed):
    random = np.random.default_rng(seed)
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 257, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
    }
    layer = "encoder.layer.0."
    for name in ("layernorm", f"{layer}norm1", f"{layer}norm2"):
        shapes |= {f"{name}.weight": (WIDTH,), f"{name}.bias": (WIDTH,)}
    heads = [f"attention.attention.{name}" for name in ("query", "key", "value")]
    for name in (*heads, "attention.output.dense", "mlp.fc1", "mlp.fc2"):
        shapes |= {f"{layer}{name}.weight": (WIDTH, WIDTH), f"{layer}{name}.bias": (WIDTH,)}
    shapes |= {f"{layer}layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
    return {name: random.normal(0, 0.2, shape).astype("f4") for name, shape in shapes.items()}


def tiny_model(folder, seed):
    """DINOv2's layout, with random weights."""
    folder.mkdir()
    settings = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 2}
    settings |= {"model_type": "dinov2", "patch_size": 14, "layer_norm_eps": 1e-6}
    (folder / "config.json").write_text(json.dumps(settings))
    safetensors.save_file(tiny_weights(seed), folder / "model.safetensors")
    preparing.prepare(folder / "tiny.onnx", folder)
    return folder / "tiny.onnx"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return tiny_model(tmp_path_factory.mktemp("tiny") / "model", 0)


def gist_count(catalogue):
    with catalogue._database.reading():
        return catalogue._database.value("SELECT count(*) FROM gists")


def test_a_catalogue_keeps_its_model_and_refuses_another(empty, tiny, poster_files, shot, tmp_path):
    empty.add(poster_files["Cat"])
    empty.use_model(tiny)
    empty.add(poster_files["Coffee"])
    assert gist_count(empty) == 2 and empty.search(shot[0])[0].id == "Coffee"
    other = tiny_model(tmp_path / "other", 1)
    with pytest.raises(ModelError, match="another model"):
        empty.use_model(other)
    empty.backup(tmp_path / "backup.zip")
    with sightmark.Catalogue.restore(tmp_path / "backup.zip", tmp_path / "restored") as restored:
        restored.add(poster_files["Astronaut"])
        assert gist_count(restored) == 3
    empty.use_model(None)
    empty.use_model(other)
    assert gist_count(empty) == 2 and ids_in(empty, shot[0]) == ["Coffee"]


def test_removal_erases_a_pictures_gist(empty, tiny, poster_files):
    empty.use_model(tiny)
    empty.add(*poster_files.values())
    with empty._reader.snapshot() as catalogue:
        gist = catalogue.gists.of_picture(catalogue.views_of("Cat")[0]).tobytes()
    empty.remove("Cat")
    files = (path for path in empty._database.folder.rglob("*") if path.is_file())
    assert not any(gist in path.read_bytes() for path in files)
    assert "Cat" not in [each.id for each in empty.search(poster_files["Cat"])]


def test_bad_models_are_refused_clearly(tiny, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(tiny.read_bytes()[:5000])
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    for arguments, cause in (
        (["use", "catalogue", "cut.onnx"], "cut.onnx: not a usable ONNX model"),
        (["prepare", "new.onnx", "--from", "."], "not a DINOv2 model"),
    ):
        done = cli("model", *arguments, cwd=tmp_path)
        assert done.returncode == 1 and cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.json", "cut.onnx"]


def test_another_kind_of_model_is_refused(empty, models):
    with pytest.raises(ModelError, match="model prepare"):
        empty.use_model(models / "resnet18.onnx")


def test_the_real_model_knows_a_picture_turned_and_dimmed(models, posters):
    model = Model((models / "dinov2-small.onnx").read_bytes(), "real")
    changed = model.describe(posters["Cat"][20:-30, ::-1] // 2).gist
    cosines = {name: float(model.describe(each).gist @ changed) for name, each in posters.items()}
    assert cosines.pop("Cat") > 0.8 and max(cosines.values()) < 0.3


def test_the_real_model_finds_a_view_too_distorted_for_features(
    models, empty, posters, poster_files
):
    empty.add(poster_files["Cat"], poster_files["Astronaut"], kind="solid")
    cat, coffee = (pictures.resize(posters[name], (200, 700)) for name in ("Cat", "Coffee"))
    assert ids_in(empty, cat) == []
    empty.use_model(models / "dinov2-small.onnx")
    assert ids_in(empty, cat) == ["Cat"]
    assert ids_in(empty, coffee) == ids_in(empty, town.street(np.random.default_rng(0))) == []
