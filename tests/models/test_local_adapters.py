import json
import shutil
from importlib import metadata
from pathlib import Path

import peft
import pytest
import torch
import transformers
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import bedside
from bedside import BedsideError
from bedside.models.config import Config
from bedside.models.registry import find_model
from tests.support.local import NOTES, generated_by, plainly_generated, request
from tests.support.tasks import complete
from tests.support.tiny_models import TEMPLATE, tiny_model

pytestmark = pytest.mark.slow

REQUESTS = [request(note, decoding={"max_tokens": 6}) for note in NOTES[:3]]


def fine_tune(folder="adapter", architecture="llama", *, seed=0, new_tokens=(), **lora):
    """Saves a base and a random adapter for it. Returns the replies of peft's own model."""
    tiny_model("base", architecture)
    tokenizer = transformers.AutoTokenizer.from_pretrained("base")
    network = transformers.AutoModelForCausalLM.from_pretrained("base")
    torch.manual_seed(seed)
    if new_tokens:
        tokenizer.add_tokens(list(new_tokens))
        tokenizer.chat_template = TEMPLATE + new_tokens[0]
        tokenizer.save_pretrained(folder)
        network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    settings = {"target_modules": "all-linear", "task_type": "CAUSAL_LM", "lora_dropout": 0.5} | lora
    tuned = peft.get_peft_model(network, peft.LoraConfig(**settings)).eval()
    for weight in tuned.parameters():
        if weight.requires_grad:
            weight.data += 0.2 * torch.randn_like(weight)
    tuned.save_pretrained(folder, save_embedding_layers=bool(new_tokens))
    return list(generated_by(tuned, tokenizer, REQUESTS))


def replies_of(name, **settings):
    return [reply.raw for reply in complete(name, REQUESTS, **settings)]


def identity_of(name, **settings):
    return find_model(name, settings, Config()).identity()


def change_config(**changes):
    path = Path("adapter/adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"architecture": "gemma3", "target_modules": ["q_proj", "v_proj"]},
        {"architecture": "qwen3", "use_dora": True, "use_rslora": True},
        {"new_tokens": ["<|plan|>"]},
        {"new_tokens": ["<|plan|>"], "modules_to_save": ["embed_tokens", "lm_head"]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:Found unexpected adapter keys")
def test_an_adapter_replies_as_it_does_under_peft(how):
    expected = fine_tune(**how)
    assert replies_of("hf/adapter") == expected != list(plainly_generated("base", REQUESTS))


def test_the_adapter_and_its_base_both_identify_the_model():
    fine_tune()
    first = identity_of("hf/adapter")
    fine_tune(seed=1)
    new_adapter = identity_of("hf/adapter")
    tiny_model("base", seed=1)
    new_base = identity_of("hf/adapter")
    assert first["revision"] != new_adapter["revision"] == new_base["revision"]
    assert first["base"] == new_adapter["base"] != new_base["base"]
    assert new_base["base"] == {"name": "base", "revision": identity_of("hf/base")["revision"]}


def test_a_run_records_the_base_and_pefts_version(triage):
    fine_tune()
    run = bedside.run(triage(2), "hf/adapter", constrain=True)
    assert f'"peft": "{peft.__version__}"' in json.dumps(json.loads((run.path / "manifest.json").read_text()))
    bedside.report(run, out="report")
    assert any("a LoRA adapter on base at revision" in page.read_text() for page in Path("report").glob("*.md"))


def test_a_base_that_has_moved_is_named_with_base_model():
    expected = fine_tune()
    change_config(base_model_name_or_path="/gone/with/the/cluster")
    with pytest.raises(BedsideError, match=r"(?s)base of the adapter.*/gone/with.*base_model="):
        identity_of("hf/adapter")
    assert replies_of("hf/adapter", base_model="base") == expected


def move_to_the_hubs_cache(monkeypatch, tmp_path):
    change_config(base_model_name_or_path="ward/base")
    for name, commit in {"adapter": "a" * 40, "base": "b" * 40}.items():
        repository = tmp_path / "hub" / f"models--ward--{name}"
        shutil.move(name, repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


def test_an_adapter_and_its_base_load_from_the_hubs_cache(monkeypatch, tmp_path):
    expected = fine_tune()
    move_to_the_hubs_cache(monkeypatch, tmp_path)
    identity = identity_of("hf/ward/adapter")
    assert (identity["revision"], identity["base"]) == ("a" * 40, {"name": "ward/base", "revision": "b" * 40})
    assert replies_of("hf/ward/adapter") == expected


@pytest.mark.parametrize("name", ["adapter", "ward/adapter"])
def test_whole_weights_beside_an_adapter_run_only_as_base_model_says(name, monkeypatch, tmp_path):
    tuned, whole = fine_tune(), list(plainly_generated("base", REQUESTS))
    shutil.copytree("base", "adapter", dirs_exist_ok=True)
    if "/" in name:
        move_to_the_hubs_cache(monkeypatch, tmp_path)
    with pytest.raises(BedsideError, match=r"(?s)both whole weights and an adapter.*base_model=none"):
        identity_of(f"hf/{name}")
    assert replies_of(f"hf/{name}", base_model="none") == whole != tuned
    assert replies_of(f"hf/{name}", base_model=name) == tuned
    assert "base" not in identity_of(f"hf/{name}", base_model="none")


def drop_a_weight():
    _, *kept = load_file("adapter/adapter_model.safetensors").items()
    save_file(dict(kept), "adapter/adapter_model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (drop_a_weight, "does not fit"),
        (lambda: tiny_model("base", num_hidden_layers=1), "does not fit"),
        (lambda: tiny_model("base", hidden_size=16), r"(?s)cannot be loaded.*base_model="),
        (lambda: Path("adapter/adapter_model.safetensors").unlink(), "has no adapter_model.safetensors"),
        (lambda: Path("adapter/adapter_config.json").write_text("{"), "is not a JSON object"),
        (lambda: change_config(peft_type="PROMPT_TUNING"), "only plain LoRA"),
        (lambda: change_config(alora_invocation_tokens=[5]), "only plain LoRA"),
        (lambda: change_config(base_model_name_or_path=None), "names no base"),
        (lambda: change_config(base_model_name_or_path="adapter"), "an adapter itself"),
    ],
)
@pytest.mark.filterwarnings("ignore:Found (missing|unexpected) adapter keys")
def test_an_adapter_that_would_not_take_full_effect_is_refused(damage, message):
    fine_tune()
    damage()
    with pytest.raises(BedsideError, match=message):
        replies_of("hf/adapter")


def test_base_model_is_refused_for_a_whole_model():
    with pytest.raises(BedsideError, match="base_model is for adapters"):
        identity_of(tiny_model("whole"), base_model="whole")


def test_an_adapter_alone_cannot_run_without_a_base():
    fine_tune()
    with pytest.raises(BedsideError, match="is for whole weights"):
        identity_of("hf/adapter", base_model="none")


def test_the_error_for_a_missing_peft_says_what_to_install(monkeypatch):
    fine_tune()
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version("no-such-package" if name == "peft" else name))
    with pytest.raises(BedsideError, match="pip install peft"):
        identity_of("hf/adapter")
