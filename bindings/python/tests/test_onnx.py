"""ONNX models, in the real ONNX Runtime. These are small ones, made here."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import tercet

WEIGHTS = np.random.default_rng(0).integers(-4, 5, (64, 32)).astype(np.float32)
X = np.random.default_rng(1).integers(-4, 5, (5, 64)).astype(np.float32)
NET = """net (float[batch, 64] x, float least) => (float[batch, 32] y, int64[2, n] places) {
    y = MatMul(x, w)
    above = Greater(y, least)
    places = NonZero(above)
}"""


def save(path, graph=NET, **options):
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 17, "own": 1]> {graph}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    onnx.save(model, path, **options)
    return path


def expected(x, least):
    return (x @ WEIGHTS).tolist(), np.array(np.nonzero(x @ WEIGHTS > least)).tolist()


def command(folder, *args, **environment):
    program = [sys.executable, "-m", "tercet", *args]
    options = {"cwd": folder, "capture_output": True, "text": True}
    return subprocess.run(program, env=os.environ | environment, check=False, **options)


def test_shapes_follow_the_inputs_and_the_data(rt, tmp_path):
    net = rt.model(save(tmp_path / "net.onnx"))
    assert (net.name, list(net.inputs), list(net.outputs)) == (
        "net",
        ["x", "least"],
        ["y", "places"],
    )
    for x, least in (X, 0), (X[:1], 50), (X[:3], 1e9), (X[:0], 0):
        for y, places in net(x, np.float32(least)), net(least=least, x=rt.upload(x)):
            assert (y.tolist(), places.tolist()) == expected(x, least)
    assert net.receipt.verdict in ("unanimous", "majority")


def test_external_weights_are_part_of_the_model(rt, tmp_path):
    path = save(
        tmp_path / "net.onnx", save_as_external_data=True, location="weights.bin"
    )
    net = rt.model(path)
    (tmp_path / "weights.bin").unlink()
    with rt.inject("crash:lane=all"):
        assert net(X, 0)[0].tolist() == expected(X, 0)[0]
    with pytest.raises(tercet.InvalidInputError, match="cannot read.*weights.bin"):
        rt.model(path)


def test_a_read_has_the_shape_that_a_submitted_model_gives(rt, tmp_path):
    graph = "n (int32[a, b] x) => (int32[a, b] y) { y = Neg(x) }"
    net, y = rt.model(save(tmp_path / "net.onnx", graph)), rt.resizable(np.int32)
    for shape in (2, 3), (3, 2), (4, 4):
        x = np.ones(shape, np.int32)
        pending = net.launch(x, tercet.out(y)).submit()
        assert y.numpy().tolist() == (-x).tolist()
        pending.wait()
    with pytest.raises(tercet.InvalidInputError, match="resizable"):
        rt.cycle().transact(net.launch(x, tercet.out(y)), read={y: x})


def test_a_model_chains_with_a_kernel(rt, add, tmp_path):
    net = rt.model(
        save(tmp_path / "net.onnx", "n (int32[n] x) => (int32[n] y) { y = Neg(x) }")
    )
    x, y, total = (
        rt.upload(np.int32([1, 2])),
        rt.resizable(np.int32),
        rt.zeros(2, np.int32),
    )
    steps = (
        net.launch(x, tercet.out(y)),
        add.launch(y, tercet.inout(total), 10, global_size=2),
    )
    with rt.inject("bitflip:lane=1"):
        assert rt.run(*steps, iterations=2).verdict == "majority"
    assert total.numpy().tolist() == [18, 16]


def test_bad_input_names_its_cause(rt, tmp_path):
    net, text = rt.model(save(tmp_path / "net.onnx")), tmp_path / "text.onnx"
    text.write_text("<html>Not found</html>")
    pointer = tmp_path / "pointer.onnx"
    pointer.write_text("version https://git-lfs.github.com/spec/v1")
    own = save(
        tmp_path / "own.onnx", "n (float[1] x) => (float[1] y) { y = own.Warp(x) }"
    )
    strings = save(
        tmp_path / "s.onnx", "n (string[1] x) => (string[1] y) { y = Identity(x) }"
    )
    for mistake, kind, words in [
        (lambda: rt.model(text), tercet.InvalidInputError, "not an ONNX model"),
        (lambda: rt.model(pointer), tercet.InvalidInputError, "Git LFS pointer"),
        (lambda: rt.model(own), tercet.BuildError, "Warp"),
        (
            lambda: rt.model(strings),
            tercet.InvalidInputError,
            "only tensors of numbers",
        ),
        (lambda: net(X[:, :9], 0), tercet.InvalidInputError, "Got: 9 Expected: 64"),
        (lambda: net(X.ravel(), 0), tercet.InvalidInputError, "rank"),
        (
            lambda: net(X.astype(np.float64), 0),
            tercet.InvalidInputError,
            "`x`.*f32.*f64",
        ),
        (lambda: net(X), tercet.InvalidInputError, "takes x, least"),
        (lambda: net(X, lest=0), tercet.InvalidInputError, "takes x, least.*lest"),
    ]:
        with pytest.raises(kind, match=words):
            mistake()


def test_its_telemetry_is_off(rt, tmp_path):
    rt.model(save(tmp_path / "net.onnx"))
    for pid in rt.worker_pids():
        assert b"ORT_DISABLE_TELEMETRY=1" in Path(f"/proc/{pid}/environ").read_bytes()


def test_the_command_takes_a_model_as_it_takes_a_kernel(tmp_path):
    save(tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", X)
    (tmp_path / "job.toml").write_text("""
        kernels.net.onnx = "net.onnx"
        buffers.x.file = "x.npy"
        buffers.least = { dtype = "f32", shape = [], fill = 20 }
        buffers.y = { dtype = "f32", shape = [5, 32], save = "y.npy" }
        buffers.places.save = "places.npy"
        [[launch]]
        kernel = "net"
        args = { places.out = "places", x.in = "x", least.in = "least", y.out = "y" }""")
    for args in [
        ("run", "job.toml", "--inject", "bitflip:lane=1"),
        ("verify", "out/receipt.json"),
        ("qualify", "job.toml"),
        ("campaign", "job.toml", "--trials", "40", "--mix", "data", "--json"),
    ]:
        done = command(tmp_path, *args)
        assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["protected"]["silent"] == 0 < found["unprotected"]["silent"]
    saved = [
        np.load(tmp_path / "out" / name).tolist() for name in ("y.npy", "places.npy")
    ]
    assert tuple(saved) == expected(X, 20)

    done = command(tmp_path, "run", "job.toml", TERCET_ONNXRUNTIME="/no/such.so")
    assert done.returncode != 0 and "tercet[onnx]" in done.stderr
