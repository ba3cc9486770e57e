import asyncio
import json
import threading
import weakref
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import bedside
from bedside import BedsideError, Tool
from bedside.api.run import plan_run
from bedside.core.deviations import ROOM_GIVEN
from bedside.core.errors import CallFailedError
from bedside.models.config import Config
from bedside.models.devices import assuming_gpus
from bedside.models.local.checkpoint import Checkpoint, spilled_to
from bedside.models.registry import find_model
from bedside.models.settings import ModelSettings
from tests.support.local import NOTES, SYSTEM, plainly_generated, request
from tests.support.tasks import SLOT, Asking, complete
from tests.support.tiny_models import ARCHITECTURES, TEMPLATE, tiny_model

pytestmark = pytest.mark.slow

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs Apple's GPU")),
]


@pytest.fixture
def llama():
    return tiny_model("llama")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_21_batches_and_shared_prefixes_change_no_reply(architecture, device):
    name = tiny_model(architecture, architecture)
    requests = [request(note, decoding={"max_tokens": 5 + 3 * index}) for index, note in enumerate(NOTES)]
    expected = list(plainly_generated(architecture, requests, device))
    for batch_size in (1, 4):
        assert [reply.raw for reply in complete(name, requests, batch_size=batch_size, device=device)] == expected


def test_models_that_start_together_load_one_at_a_time(monkeypatch):
    """Loads that overlap leave transformers unable to tie weights, for the rest of the process."""
    models = [find_model(tiny_model(name, "gpt2"), {}, Config()) for name in ("one", "two")]
    meeting, met = threading.Barrier(2), []
    post_init = transformers.GPT2LMHeadModel.post_init

    def wait_for_the_other(network):
        with suppress(threading.BrokenBarrierError):
            met.append(meeting.wait(2))
        post_init(network)

    async def ask_both():
        try:
            return await asyncio.gather(*(model.complete(request(), SLOT) for model in models))
        finally:
            await asyncio.gather(*(model.close() for model in models))

    monkeypatch.setattr(transformers.GPT2LMHeadModel, "post_init", wait_for_the_other)
    one, two = asyncio.run(ask_both())
    assert met == []
    assert one.usage.input_tokens == two.usage.input_tokens > 0


def test_a_real_model_says_what_it_says_one_prompt_at_a_time():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    notes = ["What is aspirin for?", "Name one sign of sepsis in a child, briefly.", "Hello"]
    requests = [request(note) for note in notes]
    replies = complete(f"hf/{name}", requests, dtype="float32")
    assert [reply.raw for reply in replies] == list(plainly_generated(name, requests))
    assert all(reply.text for reply in replies)


@pytest.mark.parametrize(
    ("template", "settings"),
    [
        (TEMPLATE, {}),
        (None, {}),
        (TEMPLATE, {"api": "completions"}),
        (None, {"role_tags": {"user": ("<s>[INST]", "[/INST]")}}),
        (None, {"role_tags": {"user": ("[INST]", "[/INST]")}}),
        (None, {"chat_template": "own.jinja"}),
    ],
)
def test_20_a_prompt_has_exactly_one_opening_token(template, settings):
    Path("own.jinja").write_text(TEMPLATE)
    _, tokens = find_model(tiny_model("model", template=template), settings, Config()).encode(request())
    assert (tokens[0], tokens.count(1)) == (1, 1)


@pytest.mark.parametrize(
    "handling", ["{{ raise_exception('System role not supported') }}", ""], ids=["rejected", "silently dropped"]
)
def test_18_a_template_without_a_system_role_keeps_the_instruction(handling):
    template = (
        "{% for m in messages %}{% if m.role == 'system' %}"
        + handling
        + "{% else %}{{ m.content }}{% endif %}{% endfor %}"
    )
    prompt, _ = find_model(tiny_model("model", template=template), {}, Config()).encode(request("Note."))
    assert (prompt.text, len(prompt.deviations)) == (f"{SYSTEM.content}\n\nNote.", 1)


def test_thinking_that_the_template_opens_is_no_answer_until_it_closes():
    name = tiny_model("model", template=TEMPLATE + "{{ '<think>' if enable_thinking }}")
    on, off, constrained = complete(
        name,
        [
            request(decoding={"enable_thinking": True}),
            request(decoding={"enable_thinking": False}),
            request(decoding={"enable_thinking": True}, choices=("yes",)),
        ],
    )
    assert (on.outcome, on.text, bool(on.reasoning), bool(off.text)) == ("cut_off", "", True, True)
    assert (constrained.text, len(constrained.deviations)) == ("yes", 1)


def test_reasoning_gets_room_beside_the_tasks_limit_as_far_as_the_context_goes():
    name = tiny_model("model", template=TEMPLATE + "<think>")
    task = Asking(lambda models: models.candidate.ask("fever"), decoding={"temperature": 0, "max_tokens": 2})
    used = bedside.run(task, name, context_length=64).results[0].usage["candidate"]
    (reply,) = task.results
    assert (used.calls, ROOM_GIVEN in reply.deviations, reply.usage.output_tokens > 2) == (2, True, True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("architecture", ["llama", "t5"])
def test_constraints_hold_even_for_random_weights(architecture, device):
    choices = ("urgent", "urgent care", 'say "no"', "срочно")
    schema = {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"], "additionalProperties": False}
    sampled = [{"temperature": 5, "seed": seed, "max_tokens": 40} for seed in range(24)]
    name = tiny_model("model", architecture)
    chosen = complete(name, [request(choices=choices, decoding=each) for each in sampled], device=device)
    objects = complete(name, [request(schema=schema, decoding=each) for each in sampled[:4]], device=device)
    assert len({reply.text for reply in chosen}) > 1
    assert {reply.text for reply in chosen} <= set(choices)
    assert all(json.loads(reply.text)["n"] in (1, 2) for reply in objects)
    assert {(reply.outcome, reply.deviations) for reply in chosen + objects} == {("ok", ())}


@pytest.mark.parametrize("device", DEVICES)
def test_sampling_follows_its_seed_and_not_the_batch(llama, device):
    requests = [request(decoding={"temperature": 1, "top_p": 0.9, "seed": seed}) for seed in (1, 2, 1)]
    texts = [[reply.raw for reply in complete(llama, requests, batch_size=size, device=device)] for size in (1, 3)]
    assert texts[0] == texts[1]
    assert texts[0][0] == texts[0][2] != texts[0][1]


@pytest.mark.parametrize("narrowing", [{"top_k": 1}, {"top_p": 1e-6}])
def test_narrow_sampling_is_greedy(llama, narrowing):
    greedy, narrow = complete(llama, [request(), request(decoding={"temperature": 2, "seed": 0, **narrowing})])
    assert narrow.raw == greedy.raw


def test_the_repetition_penalty_is_transformers(llama):
    requests = [request(note, decoding={"repetition_penalty": 1.5}) for note in NOTES[:3]]
    assert [r.raw for r in complete(llama, requests)] == list(
        plainly_generated("llama", requests, repetition_penalty=1.5)
    )


@pytest.mark.parametrize("device", DEVICES)
def test_log_probabilities_are_the_models_own(llama, device):
    (reply,) = complete(llama, [asked := request(logprobs=True)], device=device)
    _, tokens = find_model(llama, {}, Config()).encode(asked)
    logits = transformers.AutoModelForCausalLM.from_pretrained("llama", use_kernels=False)(
        torch.tensor([tokens])
    ).logits[0, -1]
    assert reply.logprobs[0].logprob == pytest.approx(logits.log_softmax(-1).max().item(), abs=1e-3)
    assert len(reply.logprobs) == reply.usage.output_tokens


def test_a_stop_ends_the_reply_and_a_prefill_begins_it(llama):
    words = {"choices": ("fever and chills",), "decoding": {"max_tokens": 30, "stop": [" and"]}}
    (stopped,) = complete(llama, [request(**words)])
    prompt, _ = find_model(llama, {}, Config()).encode(request(prefill="Dx:"))
    assert (stopped.text, stopped.raw, prompt.text[-14:]) == ("fever", "fever and", "[assistant]Dx:")


@pytest.mark.parametrize("stop", ["ё", "n ", "d c", "\n\n", "ер an"])
def test_a_stop_is_noticed_at_once_wherever_the_tokens_are_cut(llama, stop):
    text = "фёвер and chills, then \n\nmore of the same"
    (reply,) = complete(llama, [request(choices=(text,), decoding={"max_tokens": 90, "stop": [stop]})])
    assert text.index(stop) + len(stop) <= len(reply.raw) < text.index(stop) + len(stop) + 4


def test_a_token_that_the_model_lacks_fails_its_call_before_it_reaches_the_device(llama):
    tokenizer = transformers.AutoTokenizer.from_pretrained("llama")
    tokenizer.add_tokens(["<new>"])
    tokenizer.save_pretrained("llama")
    with pytest.raises(CallFailedError, match="token beyond the model's"):
        complete(llama, [request("<new>")])


@pytest.mark.parametrize("with_cycle", [False, True])
def test_closing_a_model_frees_its_weights(llama, monkeypatch, with_cycle):
    def noting(checkpoint):
        network = load(checkpoint)
        if with_cycle:  # As accelerate's hooks make one.
            network.lm_head.forward = network.lm_head.forward
        weights.extend(map(weakref.ref, network.parameters()))
        return network

    weights, load = [], Checkpoint.load
    monkeypatch.setattr(Checkpoint, "load", noting)
    complete(llama, [request()])
    assert {weight() is None for weight in weights} == {True}


def test_tools_reach_a_template_or_else_the_system_text():
    asked = request(tools=(Tool(name="order", description="Order a test.", parameters={}),))
    native = tiny_model("native", template="{% for t in tools or [] %}<{{ t.function.name }}>{% endfor %}" + TEMPLATE)
    prompts = [find_model(name, {}, Config()).encode(asked)[0] for name in (native, tiny_model("plain"))]
    assert ("<order>" in prompts[0].text, prompts[0].deviations) == (True, [])
    assert ("Order a test." in prompts[1].text, len(prompts[1].deviations)) == (True, 1)


def test_the_context_bounds_prompt_and_reply(llama):
    size = len(find_model(llama, {}, Config()).encode(request())[1])
    cut, too_long = complete(llama, [request(), request("long " * 50)], context_length=size + 3)
    assert (cut.outcome, cut.usage.output_tokens, too_long.outcome) == ("cut_off", 3, "too_long")


@pytest.mark.parametrize("device", DEVICES)
def test_dtype_and_device_map_are_honoured(llama, triage, device):
    run = bedside.run(triage(4), llama, dtype="bfloat16", device=device, device_map="auto", constrain=True)
    manifest = json.loads((run.path / "manifest.json").read_text())
    assert (run.results[0].outcomes, run.results[0].unreadable) == ({"ok": 4}, 0)
    assert manifest["parts"][0]["settings"]["models"]["candidate"]["dtype"] == "bfloat16"


def test_a_machine_without_gpus_plans_the_type_that_its_workers_will_use(llama):
    config = Path("llama/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"dtype": "bfloat16"}))
    with assuming_gpus(True):
        models = [find_model(llama, {"device": device}, Config()) for device in ("auto", "cuda:3", "cpu")]
    assert [model.identity()["dtype"] for model in models] == ["bfloat16", "bfloat16", "float32"]


def test_a_judge_at_an_address_is_not_sent_a_gpus_whole_batch_at_once(llama, triage):
    Path("bedside.toml").write_text('[models.judge]\nmodel = "openai/m"\nbase_url = "http://127.0.0.1:9"')
    with assuming_gpus(True):
        (part,) = plan_run(triage(), llama, None, {"judge": "judge"}, {}, None).parts
    assert part.models["candidate"].default_concurrency == 256
    assert [judge.settings.concurrency for judge in part.jury.judges.values()] == [16]


def test_new_weights_in_the_same_folder_are_not_served_the_old_answers(llama, triage):
    bedside.run(triage(2), llama, max_tokens=2)
    tiny_model("llama", seed=1)
    with pytest.raises(BedsideError, match=r"model\.revision"):
        bedside.run("triage.toml", llama, max_tokens=2)


def test_weights_that_give_no_numbers_fail_the_case(llama, triage):
    weights = load_file("llama/model.safetensors")
    save_file(weights | {"lm_head.weight": weights["lm_head.weight"] * float("nan")}, "llama/model.safetensors")
    assert bedside.run(triage(2), llama).results[0].outcomes == {"failed": 2}


def test_missing_weights_are_refused_and_not_made_up(llama, triage):
    weights = load_file("llama/model.safetensors")
    save_file({name: weight for name, weight in weights.items() if name != "lm_head.weight"}, "llama/model.safetensors")
    with pytest.raises(BedsideError, match=r"lm_head\.weight"):
        bedside.run(triage(2), llama)


def test_a_named_tokenizer_counts_for_a_server(llama, triage):
    options = {"base_url": "http://127.0.0.1:1/v1", "dry_run": True}
    counted, estimated = (bedside.run(triage(), "openai/m", **options, **more) for more in ({"tokenizer": "llama"}, {}))
    assert (counted.roles["candidate"].estimated, estimated.roles["candidate"].estimated) == (False, True)
    assert counted.roles["candidate"].input_tokens > estimated.roles["candidate"].input_tokens


def test_code_for_an_older_transformers_is_named_as_the_cause(llama, triage, monkeypatch, tmp_path):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    folder = Path(llama.removeprefix("hf/"))
    (folder / "old.py").write_text("from transformers.generation.utils import GreedySearchOutputOfOld\nclass Old: ...")
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": {"AutoModelForCausalLM": "old.Old"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(bedside.BedsideError, match=r"(?s)older transformers.*--base-url"):
        bedside.run(triage(1), llama, trust_remote_code=True)


def test_packed_weights_are_expanded_unless_downloaded_code_may_run(llama, monkeypatch):
    folder = Path(llama.removeprefix("hf/"))
    config = json.loads((folder / "config.json").read_text()) | {"quantization_config": {"quant_method": "mxfp4"}}
    (folder / "config.json").write_text(json.dumps(config))
    # As on a GPU with Triton, where transformers would keep them packed and fetch a kernel.
    monkeypatch.setattr(
        "transformers.quantizers.quantizer_mxfp4.Mxfp4HfQuantizer.validate_environment", lambda *_, **__: None
    )
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel", lambda *_, **__: 1 / 0)
    assert Checkpoint.find(str(folder), Path(), ModelSettings()).load().config.model_type == "llama"
    with pytest.raises(bedside.BedsideError, match="division by zero"):
        Checkpoint.find(str(folder), Path(), ModelSettings(trust_remote_code=True)).load()


def test_layers_that_found_no_room_on_a_gpu_are_noticed():
    maps = [{"": "cpu"}, {"a": 0, "b": 1}, {"a": 0, "b": "cpu"}, {"a": "cpu", "b": "disk"}]
    assert list(map(spilled_to, maps)) == [None, None, "CPU", "disk"]
