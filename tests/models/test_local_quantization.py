import json
from importlib import metadata
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from bedside import BedsideError
from bedside.models.config import Config
from bedside.models.devices import assuming_gpus
from bedside.models.local.quantization import without_downloaded_kernels
from bedside.models.registry import find_model
from tests.support.local import NOTES, generated_by, plainly_generated, request
from tests.support.tasks import complete
from tests.support.tiny_models import tiny_model

pytestmark = pytest.mark.slow

REQUESTS = [request(note, decoding={"max_tokens": 6}) for note in NOTES[:3]]
WIDE = {"hidden_size": 128, "intermediate_size": 256, "initializer_range": 0.2}


def change_config(**changes):
    path = Path("model/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replies_of(name, **settings):
    return [reply.raw for reply in complete(name, REQUESTS, device="cpu", **settings)]


def requantise(quantise):
    """Saves `model` with what `quantise` makes of each layer's weight, and `rounded` with the weights that it means."""
    tiny_model("model", **WIDE)
    tiny_model("rounded", **WIDE)
    stored, rounded = {}, load_file("model/model.safetensors")
    for name, weight in rounded.items():
        if name.endswith("proj.weight"):
            tensors, rounded[name] = quantise(weight)
            stored |= {name.removesuffix("weight") + key: tensor.contiguous() for key, tensor in tensors.items()}
        else:
            stored[name] = weight
    save_file(stored, "model/model.safetensors")
    save_file(rounded, "rounded/model.safetensors")


@pytest.mark.parametrize(
    ("stated", "packages"),
    [
        ({"quant_method": "gptq", "bits": 4}, "gptqmodel optimum"),
        ({"quant_method": "awq"}, "gptqmodel"),
        ({"quant_method": "bitsandbytes", "load_in_4bit": True}, "bitsandbytes"),
        ({"load_in_8bit": True}, "bitsandbytes"),
        ({"quant_method": "compressed-tensors"}, "compressed-tensors"),
    ],
)
def test_the_error_for_a_missing_package_says_what_to_install(stated, packages, monkeypatch):
    name, version = tiny_model("model"), metadata.version
    change_config(quantization_config=stated)
    monkeypatch.setattr(metadata, "version", lambda each: version("no-such" if each in packages.split() else each))
    with pytest.raises(BedsideError, match=f"pip install {packages}$"):
        find_model(name, {}, Config())


@pytest.mark.parametrize("stated", [{"quant_method": "modelopt"}, {"group_size": 64, "bits": 4}])
def test_an_unknown_method_is_refused_and_not_read_as_plain_weights(stated):
    name = tiny_model("model")
    change_config(quantization_config=stated)
    with pytest.raises(BedsideError, match="cannot load"):
        find_model(name, {}, Config())


def test_awq_on_a_gpu_records_the_type_that_it_computes_in(monkeypatch):
    name = tiny_model("model")
    change_config(quantization_config={"quant_method": "awq"}, dtype="bfloat16")
    monkeypatch.setattr("bedside.models.local.quantization.require_packages", lambda *_: None)
    with assuming_gpus(True):
        assert find_model(name, {}, Config()).identity()["dtype"] == "float16"
        with pytest.raises(BedsideError, match="give float16"):
            find_model(name, {"dtype": "bfloat16"}, Config())


def test_fp8_weights_are_expanded_with_their_scales():
    def quantise(weight):
        scale = weight.abs().max() / 448
        small = (weight / scale).to(torch.float8_e4m3fn)
        scales = scale.expand(len(weight) // 32, weight.shape[1] // 32)
        return {"weight": small, "weight_scale_inv": scales}, small.float() * scale

    requantise(quantise)
    change_config(quantization_config={"quant_method": "fp8", "weight_block_size": [32, 32]})
    assert replies_of("hf/model") == list(plainly_generated("rounded", REQUESTS))


def test_a_kernel_that_the_config_names_is_not_downloaded():
    name = tiny_model("model")
    expected = list(plainly_generated("model", REQUESTS))
    change_config(attn_implementation="kernels-community/flash-attn2")
    assert replies_of(name) == expected


def test_no_library_can_download_a_kernel_while_weights_load(monkeypatch):
    import kernels
    from transformers.integrations import hub_kernels

    def fetching_first(network):
        try:
            kernels.get_kernel("some/kernel")  # As bitsandbytes does, which goes on without it.
        except PermissionError:
            hub_kernels.get_kernel("other/kernel")  # As several of transformers' quantisers do.

    name, fetched = tiny_model("model"), []
    monkeypatch.setattr(kernels, "get_kernel", lambda name, **_: fetched.append(name))
    monkeypatch.setattr(hub_kernels, "get_kernel_hub", lambda name, **_: fetched.append(name))
    monkeypatch.setattr(transformers.LlamaForCausalLM, "post_init", fetching_first)
    with pytest.raises(BedsideError, match=r"(?s)other/kernel.*add trust_remote_code=true"):
        replies_of(name)
    assert fetched == []


# The packages below are no part of any extra, so these tests run only where they are installed.


@pytest.mark.parametrize("bits", [4, 8])
def test_a_bitsandbytes_checkpoint_replies_as_under_generate(bits):
    with without_downloaded_kernels():
        pytest.importorskip("bitsandbytes")
    tiny_model("whole", **WIDE)
    how = transformers.BitsAndBytesConfig(**{f"load_in_{bits}bit": True}, llm_int8_threshold=0.0)
    network = transformers.AutoModelForCausalLM.from_pretrained("whole", quantization_config=how, device_map="cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained("whole")
    network.save_pretrained("model")
    tokenizer.save_pretrained("model")
    assert replies_of("hf/model") == list(generated_by(network, tokenizer, REQUESTS))

    import peft

    tuned = peft.get_peft_model(network, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)).eval()
    tuned.save_pretrained("adapter")
    expected = list(generated_by(tuned, tokenizer, REQUESTS))
    assert replies_of("hf/adapter", base_model="model") == expected != replies_of("hf/model")


def four_bits(weight, group_size=32):
    """Integers from -7 to 7, a scale for each group, and the weights that they mean, exact in any 16-bit type."""
    groups = weight.unflatten(1, (-1, group_size))
    scales = 2 ** (groups.abs().amax(-1, keepdim=True) / 7).log2().ceil()
    integers = (groups / scales).round()
    return integers.flatten(1).int(), scales[..., 0], (integers * scales).flatten(1)


def pack(integers, order=range(8)):
    """Each eight neighbours of a row in one int32."""
    nibbles = (integers + 8).unflatten(1, (-1, 8))[..., list(order)]
    return (nibbles << 4 * torch.arange(8)).sum(-1).int()


def test_a_compressed_tensors_checkpoint_replies_as_the_weights_that_it_means():
    pytest.importorskip("compressed_tensors")

    def quantise(weight):
        integers, scales, meant = four_bits(weight)
        shape = torch.tensor(weight.shape)
        return {"weight_packed": pack(integers), "weight_scale": scales, "weight_shape": shape}, meant

    requantise(quantise)
    weights = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group", "group_size": 32}
    change_config(
        quantization_config={
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "quantization_status": "compressed",
            "ignore": ["lm_head"],
            "config_groups": {"all": {"targets": ["Linear"], "weights": weights}},
        }
    )
    assert replies_of("hf/model") == list(plainly_generated("rounded", REQUESTS))


@pytest.mark.parametrize("method", ["gptq", "awq"])
def test_a_gptq_or_awq_checkpoint_has_the_probabilities_of_the_weights_that_it_means(method):
    pytest.importorskip("gptqmodel")

    def quantise(weight):
        integers, scales, meant = four_bits(weight)
        zeros = torch.zeros_like(scales.T, dtype=torch.int32)
        if method == "awq":
            tensors = {"qweight": pack(integers.T, (0, 2, 4, 6, 1, 3, 5, 7)), "qzeros": pack(zeros)}
        else:
            groups = torch.arange(weight.shape[1], dtype=torch.int32) // 32
            tensors = {"qweight": pack(integers).T, "qzeros": pack(zeros - 1), "g_idx": groups}
        return tensors | {"scales": scales.T.half()}, meant

    requantise(quantise)
    change_config(quantization_config={"quant_method": method, "bits": 4, "group_size": 32}, dtype="float16")
    asked = [request(note, decoding={"max_tokens": 1}, logprobs=True) for note in NOTES[:3]]
    ours, meant = (
        [max(reply.logprobs[0].alternatives.values()) for reply in complete(name, asked, device="cpu")]
        for name in ("hf/model", "hf/rounded")
    )
    # These kernels compute in 16 bits.
    assert ours == pytest.approx(meant, abs=0.25)
