import json
import threading

import numpy as np
import pytest

import sightmark
from helpers import cli
from sightmark.simulator import town
from sightmark_edge.events import SECOND, Frame
from sightmark_edge.models import outputs, runtimes
from sightmark_edge.models.detector import Detector
from sightmark_protocol import pictures
from sightmark_protocol.errors import ModelError
from sightmark_server.learned.graph import GraphWriter

onnx = pytest.importorskip("onnx")
CATS = (281, 282, 283, 284, 285)  # ImageNet's


def redness(path, planes=True):
    """A mask of 32 x 32 that is high where the first channel exceeds the last."""
    graph = GraphWriter(onnx)
    given = "picture" if planes else graph.do("Transpose", "picture", perm=[0, 3, 1, 2])
    weights = np.float32([20, 0, -20]).reshape(1, 3, 1, 1)
    mask = graph.do("Sigmoid", graph.do("Conv", given, weights, np.float32([-12])))
    shape = [1, 3, 32, 32] if planes else [1, 32, 32, 3]
    onnx.save(graph.model("redness", np.float32, shape, {mask: [1, 1, 32, 32]}), path)
    return path


def with_quantised_input(source, path, kind):
    """The same network behind a step that turns bytes into real numbers from -1 to 1."""
    from ai_edge_litert import schema_py_generated as schema
    from flatbuffers import Builder

    model = schema.ModelT.InitFromPackedBuf(source.read_bytes())
    graph, tensor, step, code = (
        model.subgraphs[0],
        schema.TensorT(),
        schema.OperatorT(),
        schema.OperatorCodeT(),
    )
    tensor.shape, tensor.type = (
        graph.tensors[graph.inputs[0]].shape,
        getattr(schema.TensorType, kind),
    )
    tensor.name, tensor.quantization = "bytes", schema.QuantizationParametersT()
    tensor.quantization.scale, tensor.quantization.zeroPoint = [1 / 128], [128 * (kind == "UINT8")]
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    code.version = 2
    step.opcodeIndex, step.inputs, step.outputs = (
        len(model.operatorCodes),
        [len(graph.tensors)],
        graph.inputs,
    )
    model.operatorCodes.append(code)
    graph.tensors.append(tensor)
    graph.operators.insert(0, step)
    graph.inputs, model.signatureDefs = step.inputs, None
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def bounds(boxes):
    return [*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0)]


@pytest.mark.parametrize("planes", [True, False])
def test_both_layouts_and_both_channel_orders(tmp_path, planes):
    model, frame = redness(tmp_path / "red.onnx", planes), np.zeros((320, 640, 3), np.uint8)
    frame[100:200, 40:120, 2] = frame[:50, 400:600, 0] = 255
    red, blue = (Detector(sightmark.Gate(model, channels=order)) for order in ("rgb", "bgr"))
    assert bounds(red.boxes(frame)) == [40, 100, 120, 200]
    assert bounds(blue.boxes(frame)) == [400, 0, 600, 50]
    assert not len(red.boxes(frame[..., 2]))


@pytest.mark.parametrize("name", ["faces", "near-faces", "UINT8", "INT8"])
def test_a_real_detector_finds_the_face(models, posters, tmp_path, name):
    model = models / f"{name}.tflite"
    if name.isupper():
        model = with_quantised_input(models / "near-faces.tflite", tmp_path / "q.tflite", name)
        assert runtimes.load(model).dtype == name.lower()
    detector = Detector(sightmark.Gate(model, threshold=0.6))
    portrait = pictures.resize(posters["Astronaut"], (512, 512))[:300]
    assert bounds(detector.boxes(portrait)) == pytest.approx([175, 80, 275, 180], abs=22)
    assert not len(detector.boxes(posters["Coffee"]))


def test_a_gate_takes_plain_python_values_and_refuses_unknown_ones(tmp_path):
    model = redness(tmp_path / "red.onnx")
    assert sightmark.Gate(str(model), [0]) == sightmark.Gate(model, (0,))
    assert len(Detector(sightmark.Gate(str(model))).boxes(np.full((9, 9, 3), [0, 0, 255], "u1")))
    with pytest.raises(sightmark.SightmarkError, match="values must be one of"):
        sightmark.Gate(model, values="0-1")


def test_a_real_classifier_and_a_real_mask(models, posters):
    cats = Detector(sightmark.Gate(models / "resnet18.onnx", CATS))
    assert [name for name, each in posters.items() if len(cats.boxes(each))] == ["Cat"]
    people = Detector(sightmark.Gate(models / "people.tflite"))
    assert len(people.boxes(posters["Astronaut"])) > 10_000
    assert not len(people.boxes(np.full((200, 300), 128, np.uint8)))
    for classes, cause in (((), "needs the classes"), ((1000,), "from 0 to 999")):
        with pytest.raises(ModelError, match=cause):
            Detector(sightmark.Gate(models / "resnet18.onnx", classes))


@pytest.mark.parametrize(
    "given",
    [
        [[[[0.2, 0.1, 0.6, 0.5], [0, 0, 1, 1]]], [[2, 0]], [[0.9, 0.8]], [1]],
        [[[0.9, 0.8]], [[[0.2, 0.1, 0.6, 0.5], [0, 0, 1, 1]]], [1], [[2, 0]]],
        [[[[-9, -9, 3, 0.8], [-9, -9, -9, 9]]], [[[0.3, 0.4, 0.4, 0.4], [0.5, 0.5, 1, 1]]]],
        [np.pad([[[30], [80], [40], [80], [0], [0], [0.9]]], ((0, 0), (0, 0), (0, 20)))],
    ],
    ids=["TensorFlow 1", "TensorFlow 2", "DETR", "YOLO"],
)
def test_detectors_outputs_are_read(given):
    arrays = [np.array(each, float) for each in given]
    found = outputs.kind_of([each.shape for each in arrays], (100, 200)).read(arrays, (100, 200))
    ((row, column),) = np.argwhere(found.scores > 0.5)
    assert column == 2 and found.boxes[row] == pytest.approx([0.1, 0.2, 0.5, 0.6])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.tflite", "not a usable TFLite"), ("a.onnx", "not a usable ONNX"), ("a.pt", "must be a")],
)
def test_a_damaged_model_is_refused_at_the_start(tmp_path, endpoint, name, cause):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(4000))
    with pytest.raises(ModelError, match=cause):
        sightmark.Session(endpoint, gate=tmp_path / name)


@pytest.fixture(scope="module")
def far_poster(posters):
    """Four views with nothing red in them, then one that has a small poster."""
    random, frames = np.random.default_rng(0), []
    for view in range(5):
        canvas = np.dstack([pictures.grey_copy(town.street(random, (2560, 1440)))] * 3)
        if view == 4:
            outline = town.hang(canvas, posters["Coffee"], (0.7, 0.3), 0.04, random)
        frames += [canvas] * (9 if view == 4 else 4)
    return [Frame(n * SECOND // 15, each) for n, each in enumerate(frames)], outline


def test_empty_views_stay_home_a_far_object_is_found_and_the_trace_replays(
    endpoint, far_poster, tmp_path, monkeypatch
):
    (frames, outline), threads = far_poster, set()
    boxes = Detector.boxes
    monkeypatch.setattr(
        Detector, "boxes", lambda *a: threads.add(threading.get_ident()) or boxes(*a)
    )
    with sightmark.Session(endpoint, reply_delay_ms=100) as session:
        plain = [result for _, result in session.run(frames)]
    gate, trace = (
        sightmark.Gate(redness(tmp_path / "red.onnx"), threshold=0.002),
        tmp_path / "run.mcap",
    )
    with sightmark.Session(endpoint, reply_delay_ms=100, gate=gate, record=trace) as session:
        gated = [result for _, result in session.run(frames)]
    assert not plain[-1].objects and threads and threading.get_ident() not in threads
    assert np.array(gated[-1].objects[0].corners) == pytest.approx(outline, abs=2)
    assert session.gatekeeper.offered - session.gatekeeper.sent == 3
    assert session.gatekeeper.sent_bytes < 0.4 * sum(result.sent_bytes for result in plain)
    with sightmark.Session(None) as replay:
        again = [result.objects for _, result in replay.run(sightmark.open_source(trace).events)]
    assert again == [result.objects for result in gated]
    done = cli("report", trace, "-o", tmp_path / "report.html", "--json")
    assert json.loads(done.stdout)["runs"][0]["failed requests"] == 0


def test_a_profile_names_a_gate_that_lets_a_frame_through_now_and_then(clip, endpoint, tmp_path):
    redness(tmp_path / "red.onnx")
    (tmp_path / "device.toml").write_text(
        '[gate]\nmodel = "red.onnx"\nchannels = "BGR"\nanyway_s = 9\n'
    )
    done = cli(
        "track", clip[1], "--server", endpoint, "--profile", tmp_path / "device.toml", "--json"
    )
    assert "The gate let" in done.stderr
    assert json.loads(done.stdout.splitlines()[-1])["objects"][0]["id"] == "Cat"
