"""vllm/ models, with a stand-in for the program."""

import json
import os
import shutil
from pathlib import Path

import pytest

import bedside
from bedside import BedsideError, Tool
from bedside.api.run import plan_run
from bedside.models.config import Config
from bedside.models.conversation import TOOLS_DESCRIBED
from bedside.models.devices import GpuShare
from bedside.models.managed.gpus import Gpus, memory_share, tensor_parallel_size, visible_gpus
from bedside.models.registry import find_model
from tests.support import cdm
from tests.support.clusters import files_holding
from tests.support.stand_in_vllm import events, install, value_of, weights
from tests.support.tasks import Asking

pytestmark = pytest.mark.slow

ORDER = Tool(name="order", description="Order a test.", parameters={"type": "object", "properties": {}})
GIB = 1 << 30


@pytest.fixture(autouse=True)
def _installed(monkeypatch):
    for variable in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "BEDSIDE_VLLM_ENV"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", f"{install(gpus=2)}{os.pathsep}{os.environ['PATH']}")


def started(flag):
    return [value_of(flag, event["arguments"]) for event in events("start")]


def reply_of(model, prompt="[say:urgent]", settings=None, **request):
    task = Asking(lambda models: models.candidate.ask(prompt, **request))
    bedside.run(task, model, **settings or {})
    return task.results[0]


def test_one_flag_starts_a_private_and_neutral_server_over_all_gpus_and_stops_it(triage, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-of-a-vendor")
    monkeypatch.setenv("VLLM_DEBUG_LOG_API_SERVER_RESPONSE", "true")
    Path("bedside.toml").write_text('[hosts."127.0.0.1"]\ntrust = "none"')  # As for a tunnel, which this is not.
    run = bedside.run(triage(), weights("clinic"), out="run", max_cost=0.01)
    assert (run.complete, run.results[0].metrics["accuracy"].value, run.results[0].access) == (True, 80, "restricted")
    (start,), key = events("start"), events("start")[0]["variables"]["VLLM_API_KEY"]
    arguments, variables = start["arguments"], start["variables"]
    assert (started("--tensor-parallel-size"), started("--generation-config")) == (["2"], ["vllm"])
    assert {"--enable-prefix-caching", "--no-enable-log-requests"} <= set(arguments)
    assert {"--trust-remote-code", "--host", "--port", "--gpu-memory-utilization"}.isdisjoint(arguments)
    assert (variables["VLLM_NO_USAGE_STATS"], variables["VLLM_HOST_IP"], start["mode"]) == ("1", "127.0.0.1", 0o700)
    assert "VLLM_DEBUG_LOG_API_SERVER_RESPONSE" not in variables
    assert (len(key) > 32, key in " ".join(arguments), files_holding(key, "run")) == (True, False, [])
    assert all(event["body"]["repetition_penalty"] == 1 for event in events("request"))
    assert (events()[-1]["event"], Path(started("--uds")[0]).parent.exists()) == ("stop", False)
    assert json.loads(Path("run/manifest.json").read_text())["invocations"][0]["concurrency"] == 256


def test_a_dry_run_and_a_finished_run_start_nothing(triage):
    assert bedside.run(triage(), weights("clinic"), dry_run=True).to_dict()
    bedside.run("cdm", "vllm/clinic", data=cdm.write_physionet("mimic"), limit=1, dry_run=True)
    assert events() == []
    bedside.run("triage.toml", "vllm/clinic")
    assert bedside.run("triage.toml", "vllm/clinic").complete
    assert len(events("start")) == 1


def test_a_run_resumes_on_other_gpus_after_a_crash_but_not_with_other_weights_or_flags(triage, monkeypatch):
    task, model = triage(), weights("clinic")
    notes = Path("notes.csv").read_text()
    Path("notes.csv").write_text(notes.replace("number 6 [say:urgent]", "number 6 [say:crash]"))
    stopped = bedside.run(task, model, out="run", concurrency=1)
    assert ("ended in mid-run" in stopped.stopped, "server-1.log" in stopped.stopped) == (True, True)
    assert stopped.results[0].n == 6

    Path("notes.csv").write_text(notes)
    with pytest.raises(BedsideError, match="server_args"):
        bedside.run(task, model, out="run", server_args="--quantization fp8")
    shutil.copytree("clinic", "moved/clinic")
    weights("clinic", rope_theta=5)
    with pytest.raises(BedsideError, match="revision"):
        bedside.run(task, model, out="run")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert bedside.run(task, "vllm/moved/clinic", out="run", server_args="--max_num_seqs=8 --enforce-eager").complete
    assert (len(events("request")), started("--tensor-parallel-size")) == (11, ["2", None])
    assert "--max_num_seqs=8" in events("start")[1]["arguments"]


@pytest.mark.parametrize(
    ("named", "count"), [("1,3", 2), ("", 0), ("-1", 0), ("0,9,1", 1), ("GPU-2a,GPU-0abc", 2), ("MIG-1,MIG-2", 1)]
)
def test_only_the_visible_gpus_count(named, count, monkeypatch):
    install(gpus=4)
    assert visible_gpus() == Gpus(4, 80 * GIB)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
    assert visible_gpus().count == count


@pytest.mark.parametrize(
    ("gpus", "heads", "shared", "size"),
    [(8, 64, 8, 8), (8, 28, 4, 4), (3, 32, 8, 1), (6, 32, 8, 2), (4, 40, 10, 2), (8, 32, 2, 8), (2, 9, 3, 1)],
)
def test_layers_are_split_only_as_far_as_the_heads_divide(gpus, heads, shared, size):
    assert tensor_parallel_size(gpus, heads, shared) == size


def test_the_gpus_that_are_left_become_stages_unless_the_user_lays_them_out():
    install(gpus=8)
    model = weights("clinic", text_config={"num_attention_heads": 28, "num_key_value_heads": 4, "mamba_d_state": 8})
    reply_of(model)
    reply_of(model, settings={"server_args": "-dp 8", "trust_remote_code": True, "out": "other"})
    assert (started("--tensor-parallel-size"), started("--pipeline-parallel-size")) == (["4", None], ["2", None])
    first, second = (set(event["arguments"]) for event in events("start"))
    assert ("--enable-prefix-caching" in first, "--trust-remote-code" in second) == (False, True)


def test_a_judge_gets_the_gpus_when_the_candidate_is_done(triage):
    bedside.run(triage(2), weights("clinic"), judge=weights("judge"))
    turns = [(event["event"], event["model"]) for event in events() if event["event"] != "request"]
    assert turns == [("start", "clinic"), ("stop", "clinic"), ("start", "judge"), ("stop", "judge")]
    assert started("--gpu-memory-utilization") == [None, None]


def test_the_runs_of_a_study_take_turns_with_their_judge(triage):
    Path("grid.toml").write_text(
        f'tasks = ["{triage(2)}"]\nmodels = ["{weights("clinic")}"]\n[grid]\ntemperature = [0, 1]'
    )
    assert bedside.study("grid.toml", options={"judge": weights("judge")}).complete
    turns = [event["event"] for event in events() if event["event"] != "request"]
    assert (len(turns) > 4, turns) == (True, ["start", "stop"] * (len(turns) // 2))


def test_models_that_talk_to_each_other_divide_the_memory_by_their_size(monkeypatch):
    async def consult(models):
        return [(await each.ask("[say:hello]")).text for each in (models.candidate, models["patient"])]

    candidate, patient = weights("large", gibibytes=100), weights("small", gibibytes=12)
    assert bedside.run(Asking(consult, roles=("patient",)), candidate, patient=patient).complete
    assert started("--gpu-memory-utilization") == ["0.725", "0.175"]
    monkeypatch.setenv("STAND_IN_FAILURE", "torch.OutOfMemoryError: CUDA out of memory.")
    with pytest.raises(BedsideError, match="Another model of this run needs the same GPUs"):
        bedside.run(Asking(consult, roles=("patient",)), candidate, patient=patient, out="other")


def test_two_roles_with_the_same_weights_have_one_server():
    async def consult(models):
        return [(await each.ask("[say:hello]")).text for each in (models.candidate, models["patient"])]

    settings = {"temperature": 1, "accept_unanswered": True, "server_args": "--enforce-eager"}
    assert bedside.run(
        Asking(consult, roles=("patient",)), weights("clinic"), patient="vllm/clinic", **settings
    ).complete
    assert started("--gpu-memory-utilization") == [None]
    assert [event["body"]["temperature"] for event in events("request")] == [1, 0]


def test_the_shares_of_memory_never_add_up_to_more_than_there_is():
    gpus = Gpus(2, 80 * GIB)
    assert memory_share(0, GpuShare(fraction=0.5), gpus) == 0.45
    for first, second in ((0, 16 * GIB), (140 * GIB, 16 * GIB), (GIB, GIB)):
        shares = (memory_share(own, GpuShare((other,)), gpus) for own, other in ((first, second), (second, first)))
        assert sum(shares) == pytest.approx(0.9)


def test_a_judge_at_an_address_is_not_sent_hundreds_of_calls_at_once(triage):
    Path("bedside.toml").write_text('[models.judge]\nmodel = "openai/m"\nbase_url = "http://127.0.0.1:9"')
    plan = plan_run(triage(), weights("clinic"), None, {"judge": "judge"}, {}, None)
    assert [judge.settings.concurrency for judge in plan.parts[0].jury.judges.values()] == [16]


@pytest.mark.parametrize(
    ("template", "tools", "reasoning"),
    [
        ('{{ tools }}<think><tool_call>{\\"name\\": 1, \\"arguments\\": 2}</tool_call>', "hermes", None),
        ("{{ tools }}<tool_call><function=f><parameter=p>", "qwen3_coder", None),
        ('{{ tools }}<|start_header_id|>ipython {"parameters": dictionary}', "llama3_json", None),
        ("{{ tools }}<|tool_call><|channel>thought", "gemma4", "gemma4"),
    ],
)
def test_the_parsers_follow_from_the_chat_template(template, tools, reasoning):
    assert reply_of(weights("clinic", template), tools=[ORDER]).tool_calls[0].name == "order"
    assert (started("--tool-call-parser"), started("--reasoning-parser")) == ([tools], [reasoning])


def test_tools_are_described_to_a_template_without_them_and_an_unknown_format_is_asked_for():
    assert TOOLS_DESCRIBED in reply_of(weights("plain"), tools=[ORDER]).deviations
    assert "Order a test." in events("request")[0]["body"]["messages"][0]["content"]
    with pytest.raises(BedsideError, match="server_args='--tool-call-parser"):
        reply_of(weights("odd", "{{ tools }}<invoke>"), tools=[ORDER])
    assert reply_of("vllm/odd", settings={"server_args": "--tool-call-parser xlam"}, tools=[ORDER]).tool_calls


def test_a_special_token_that_ends_reasoning_is_kept_in_the_reply():
    model = weights("clinic")
    Path("clinic/tokenizer.json").write_text('{"added_tokens": [{"content": "<unused95>", "special": true}]}')
    reply_of(model)
    assert events("request")[0]["body"]["skip_special_tokens"] is False


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_a_prompt_that_fits_is_answered_although_the_whole_limit_does_not_fit_behind_it(api):
    settings = {"context_length": 100, "max_tokens": 90, "api": api}
    assert reply_of(weights("clinic"), "word " * 30 + "[say:urgent]", settings).text == "urgent"
    assert reply_of("vllm/clinic", "word " * 300, settings | {"out": "other"}).outcome == "too_long"


def test_a_base_model_is_told_to_use_plain_completions_which_have_no_hidden_limit():
    with pytest.raises(BedsideError, match="api=completions"):
        reply_of(weights("base", template=None))
    assert reply_of("vllm/base", settings={"api": "completions", "max_tokens": "none"}).text == "urgent"
    assert events("request")[-1]["body"]["max_tokens"] == 4096 - len("[say:urgent]") // 4
    assert reply_of("yichat", settings={"model_path": "base"}).text == "urgent"


@pytest.mark.parametrize(
    ("output", "remedy"),
    [
        (
            "ValueError: To serve at least one request with the model's max seq len (131072), (16.0 GiB KV cache is "
            "needed, which is larger than the available KV cache memory (3.1 GiB). Based on the available memory, "
            "the estimated maximum model length is 25392.",
            "context_length=25392 or less",
        ),
        ("ValueError: Free memory on device cuda:0 (9.1/79.2 GiB) on startup is less than desired", "Choose free ones"),
        ("RuntimeError: Failed to infer device type, please set", "finds no GPU"),
        ("consider setting `trust_remote_code=True` in LLM", "add trust_remote_code=true"),
        ("vllm: error: unrecognized arguments: --fast", "Correct server_args"),
        ("KeyError: 'lm_head.weight'", "Check the model's files"),
    ],
)
def test_a_failed_start_gives_its_cause_and_not_its_last_line(output, remedy, monkeypatch):
    monkeypatch.setenv("STAND_IN_FAILURE", output)
    with pytest.raises(BedsideError) as error:
        reply_of(weights("clinic"))
    assert all(words in str(error.value) for words in (output, remedy, "server-1.log"))
    assert not Path(started("--uds")[0]).parent.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"server_args": "--host 0.0.0.0"}, "cannot hold --host"),
        ({"server_args": "--max_model_len=9"}, "Give context_length="),
        ({"server_args": "fast"}, "begin with a flag"),
        ({"server_env": "nowhere"}, "there is none in nowhere"),
        ({"server_env": "clinic/config.json"}, "there is none in clinic/config.json"),
        ({"base_url": "http://127.0.0.1:9"}, "name the model openai/NAME"),
        ({"device_map": "auto"}, "does not apply to vllm/"),
        ({"engine": "hf"}, "a preset's weights"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(BedsideError, match=message):
        reply_of(weights("clinic"), settings=settings)
    assert events() == []


def test_the_program_is_found_in_a_named_environment_by_the_judge_too(triage, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    task, model = triage(1), weights("clinic")
    with pytest.raises(BedsideError, match=r"not on the PATH.*\n.*pip install vllm"):
        bedside.run(task, model)
    assert bedside.run(task, model, server_env="vllm-env", judge=weights("judge")).results[0].n == 1
    Path(".conda").mkdir()
    Path(".conda/environments.txt").write_text(f"{install('envs/fast').parent}\n")
    monkeypatch.setenv("BEDSIDE_VLLM_ENV", "fast")
    bedside.run(task, model, out="other")
    folders = [Path(event["variables"]["PATH"].split(":")[0]).parent.name for event in events("start")]
    assert folders == ["vllm-env", "vllm-env", "fast"]


def test_a_judge_without_its_program_is_refused_before_the_candidate_is_asked(serve, triage, monkeypatch):
    monkeypatch.setenv("BEDSIDE_VLLM_ENV", "nowhere")
    server = serve()
    with pytest.raises(BedsideError, match=r"none in nowhere\. No request was sent"):
        bedside.run(triage(1), "openai/m", base_url=server.url, judge=weights("judge"))
    assert server.seen == []


def test_a_model_on_the_hub_is_held_to_its_commit():
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = find_model(f"vllm/{name}", {}, Config())
    commit = model.identity()["revision"]
    assert (len(commit), model.limits().context) == (40, 8192)
    reply_of(f"vllm/{name}", settings={"api": "completions"})
    assert (started("--revision"), started("--tokenizer-revision"), started("serve")) == ([commit], [commit], [name])


def provider_in(run):
    manifest = json.loads((run.path / "manifest.json").read_text())
    return manifest["parts"][0]["settings"]["models"]["candidate"]["provider"]


def test_a_preset_takes_vllm_unless_the_run_was_begun_in_process_or_follows_the_paper(triage, monkeypatch):
    from tests.support.tiny_models import tiny_model

    tiny_model("tiny")
    task, settings = triage(2), {"model_path": "tiny", "max_tokens": 2, "accept_unanswered": True}
    with monkeypatch.context() as before_vllm:
        before_vllm.setenv("BEDSIDE_VLLM_ENV", "nowhere")
        begun = [bedside.run(task, "yichat", **settings, out=out) for out in (None, "named")]
    resumed = [bedside.run(task, "yichat", **settings, out=out) for out in (None, "named")]
    assert [(run.path, provider_in(run)) for run in resumed] == [(run.path, "hf") for run in begun]
    data = cdm.write_physionet("mimic")
    paper = bedside.run("cdm-labs", "yichat", data=data, limit=1, rules="paper", **settings)
    assert (provider_in(paper), "repetition_penalty" in paper.results[0].options, events()) == ("hf", True, [])

    assert provider_in(bedside.run(task, "yichat", **settings, limit=1, engine="hf")) == "hf"
    assert provider_in(bedside.run(task, "yichat", **settings, out="new")) == "vllm"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert provider_in(bedside.run(task, "yichat", **settings, out="new")) == "vllm"
    assert provider_in(bedside.run(task, "yichat", **settings, out="without-gpus")) == "hf"
