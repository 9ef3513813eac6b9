"""Pretrained networks from Hugging Face, in PyTorch and in ONNX Runtime, and PyTorch modules."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import tercet
import timm
import torch
from huggingface_hub import hf_hub_download
from tercet._state import digest

SENTENCES = ["stop", "the left wheel slips on ice", "a very long way " * 20]
POLICY = (
    "quarantine.strikes = 32\nkernels.net.deadline = { attempt = '4s', launch = '2m' }"
)


@pytest.fixture(scope="module")
def rt():
    # One runtime serves them all, since its workers take seconds to import PyTorch.
    with tercet.Runtime(stateless=True, policy_toml=POLICY) as runtime:
        yield runtime


@pytest.fixture(scope="module")
def resnet():
    return timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()


def images(count):
    return torch.rand(count, 3, 96, 96, generator=torch.Generator().manual_seed(count))


def is_right_under_faults(rt, call, faults):
    """A fault on each lane in turn, and then the death of every worker, change no bit."""
    right = call()
    for lane, fault in enumerate(faults):
        rt.settle()
        with rt.inject(f"{fault}:lane={lane % 3}"):
            assert np.array_equal(call(), right), fault
            rt.settle()
    for pid in rt.worker_pids():
        os.kill(pid, signal.SIGKILL)
    return np.array_equal(call(), right) and not rt.quarantined()


def session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def test_a_text_model_matches_onnx_runtime_at_any_length():
    name = "Xenova/all-MiniLM-L6-v2"
    path = hf_hub_download(name, "onnx/model.onnx")
    tokenizer = json.loads(Path(hf_hub_download(name, "tokenizer.json")).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    with tercet.Runtime(stateless=True, policy_toml=POLICY) as rt:
        net, reference = rt.model(path, name="net"), session(path)
        for sentence in SENTENCES:
            ids = np.int64(
                [[vocabulary[it] for it in f"[CLS] {sentence} [SEP]".split()]]
            )
            given = {
                "input_ids": ids,
                "attention_mask": ids * 0 + 1,
                "token_type_ids": ids * 0,
            }
            assert np.array_equal(net(**given), reference.run(None, given)[0])
        faults = "bitflip", "crash", "hang"
        assert is_right_under_faults(rt, lambda: net(**given), faults)


def test_an_image_model_matches_onnx_runtime(resnet, tmp_path):
    path = tmp_path / "net.onnx"
    axes = {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(resnet, (images(1),), path, dynamo=False, **axes)
    with tercet.Runtime(stateless=True, policy_toml=POLICY) as rt:
        net, reference = rt.model(path), session(path)
        for x in images(1).numpy(), images(3).numpy():
            assert np.array_equal(net(x), reference.run(None, {"x": x})[0])
        assert is_right_under_faults(rt, lambda: net(x), ("input", "hang", "crash"))


def test_a_protected_module_matches_pytorch(rt, resnet):
    safe = rt.protect(resnet, images(1), name="net")
    for x in images(1), images(3):
        # PyTorch's sums depend on its number of threads, and a lane has only its share.
        torch.testing.assert_close(safe(x), resnet(x).detach(), rtol=1e-5, atol=1e-5)
    assert is_right_under_faults(rt, lambda: safe(x), ("bitflip", "hang"))


def test_a_damaged_weight_is_blamed_on_memory_and_repaired_in_the_same_worker(rt):
    # Any flip in these changes the product.
    weights, x = (
        torch.ones(256, 256, dtype=torch.int32),
        torch.ones(256, dtype=torch.int32),
    )
    safe = rt.protect(weights.mv, x)
    rt.settle()
    right, workers = safe(x), rt.worker_pids()
    with rt.inject("input:lane=1,seed=1"):
        assert torch.equal(safe(x), right)
        rt.settle()
    assert [it["cause"] for it in safe.receipt.report["findings"]] == ["memory"]
    safe(x)
    rt.settle()
    assert safe.receipt.verdict == "unanimous" and rt.worker_pids() == workers


def test_tied_strided_and_bf16_weights_keep_their_form(rt):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.a = torch.nn.Parameter(torch.arange(6.0).reshape(2, 3).bfloat16())
            self.register_buffer("b", self.a.data.T[1:])

        def forward(self, x):
            tied = (
                self.a.untyped_storage().data_ptr()
                == self.b.untyped_storage().data_ptr()
            )
            return {"y": x @ self.b, "form": (self.b.stride(), tied)}

    net, x = Net(), torch.ones(2, dtype=torch.bfloat16)
    got = rt.protect(net, x)(rt.upload(x))
    assert torch.equal(got["y"], net(x)["y"]) and got["form"] == ((1, 3), True)


def test_tensors_that_start_at_one_address_keep_their_lengths(rt):
    numbers = np.arange(100.0)
    tensors = [torch.from_numpy(it) for it in (numbers[:4], numbers, -numbers)]
    assert rt.protect(lambda: [float(it.sum()) for it in tensors])() == [6, 4950, -4950]


def test_common_networks_are_not_taken_to_change_themselves(resnet):
    encoder = torch.nn.TransformerEncoderLayer(8, 2, batch_first=True).eval()
    for model, x in (
        (resnet, images(1)),
        (encoder, torch.ones(1, 3, 8)),
        (torch.nn.LSTM(8, 8), torch.ones(3, 8)),
    ):
        packed = tercet._weights.extract(model, None)
        weights = torch.from_numpy(packed.weights)
        place = range(weights.data_ptr(), weights.data_ptr() + len(weights))
        copy, _ = tercet._weights.insert(packed.code, weights)
        before = digest(copy, place)
        with torch.no_grad():
            copy(x)
        assert before is not None and digest(copy, place) == before


def test_training_mode_is_named(rt):
    x = torch.ones(4, 8)
    for layer in (
        torch.nn.Dropout(),
        torch.nn.BatchNorm1d(8),
        torch.nn.LSTM(8, 8, 2, dropout=0.5),
    ):
        with pytest.raises(
            tercet.NondeterministicError, match="training mode"
        ) as caught:
            rt.protect(layer, x)
        assert caught.value.blame == "kernel"
        rt.protect(layer.eval(), x)


def test_state_in_a_modules_own_tensors_is_named_and_costs_no_worker(rt):
    class Counter(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1))

        def forward(self, x):
            self.calls += 1
            return x

    rt.protect(torch.neg, torch.ones(1))
    workers = rt.worker_pids()
    with pytest.raises(tercet.KernelReportedError, match="keeps state") as caught:
        rt.protect(Counter(), torch.ones(1))
    assert caught.value.blame == "kernel" and rt.worker_pids() == workers


def test_the_example_masks_a_flip_that_changes_the_class():
    example = Path(__file__).parents[3] / "examples/resnet/classify.py"
    said = subprocess.check_output([sys.executable, example], text=True).splitlines()
    right, damaged, voted = (line.partition(":")[2].strip() for line in said)
    assert "cat" in right and damaged != right and voted == f"{right} (majority)"


def test_a_campaign_on_weights_and_activations_has_no_silent_trial():
    stages = [torch.nn.Linear(64, 64), torch.nn.Tanh(), torch.nn.Linear(64, 64)]

    def prepare(rt):
        x, y = rt.upload(torch.ones(64)), rt.zeros(64, np.float32)
        buffers = [x, rt.scratch(64, np.float32), rt.scratch(64, np.float32), y]
        steps = [
            rt.protect(stage).launch(given, tercet.out(made))
            for stage, given, made in zip(stages, buffers, buffers[1:], strict=False)
        ]
        return lambda: rt.run(*steps) and y.numpy()

    summary = tercet.campaign(
        prepare, 40, mix={"input": 1, "intermediate": 1}, control=40
    )
    for row in summary["mix"]:
        assert row["protected"]["corrected"] and row["unprotected"]["silent"]
        assert not row["protected"]["silent"] + row["protected"]["detected"]


def test_the_callers_autocast_applies(rt):
    layer, x = torch.nn.Linear(8, 8), torch.ones(2, 8)
    safe = rt.protect(layer, x)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(safe(x), layer(x).detach())
        assert torch.from_dlpack(rt.upload(safe(x))).dtype == torch.bfloat16
    assert safe(x).dtype == torch.float32


def test_the_readmes_model_is_protected():
    readme, names = (Path(__file__).parents[3] / "README.md").read_text(), {}
    exec(readme.split("```python\n")[1].split("```")[0], names)  # noqa: S102
    assert torch.allclose(names["scores"], names["model"](torch.ones(1, 8)))
    assert names["safe"].receipt.verdict == "unanimous"
