"""Programs that follow the user docs keep working.

`promised.toml` lists the names that the docs have shown. The first half of these tests holds Bedside to that list, so
deleting a name from the docs does not free it. The second half holds the list to the docs.
"""

import ast
import inspect
import re
import tomllib
import typing
from functools import cache, reduce
from pathlib import Path

import pytest
from pydantic import BaseModel

import bedside
from bedside.benchmarks.cdm.guidelines import Guideline
from bedside.catalog.contamination import ProbeOptions
from bedside.catalog.single_turn.definition import TaskDefinition
from bedside.catalog.single_turn.variants import Swap
from bedside.core.roles import Chat, Role
from bedside.models.classifiers.training.recipe import Recipe
from bedside.models.settings import ModelSettings
from bedside.output.exports import built_in_formats
from bedside.runner.studies.study_file import Design
from bedside.scoring.judging.rubric import Criterion, Rubric
from tests.support.reference import leaves

ROOT = Path(__file__).parents[2]
PROMISED = tomllib.loads(Path(__file__).with_name("promised.toml").read_text(encoding="utf-8"))
ADD_THEM = "The user docs show these. Add them to tests/released/promised.toml."

KEY_OWNERS = {
    "model settings": ModelSettings,
    "train": Recipe,
    "contamination": ProbeOptions,
    "task file": TaskDefinition,
    "task file swaps": Swap,
    "study file": Design,
    "rubric": Rubric,
    "rubric criteria": Criterion,
    "guideline": Guideline,
}


def names_in(listed):
    """`mode=direct|cot shots` stands for `mode`, `mode=direct`, `mode=cot` and `shots`."""
    names = set()
    for word in listed.split():
        key, _, values = word.partition("=")
        names |= {key, *(f"{key}={value}" for value in values.split("|") if value)}
    return names


def promised_options():
    """Each task's name, with its options."""
    return {task: names_in(options) for tasks, options in PROMISED["tasks"].items() for task in tasks.split()}


def promised_call(call):
    """The name and the parameters of one of the `calls`."""
    name, _, parameters = call.partition("(")
    return name, ast.parse(f"def function({parameters}: ...").body[0].args


def parameter_names(parameters):
    return {node.arg for node in ast.walk(parameters) if isinstance(node, ast.arg)}


# What Bedside offers today


def offered_flags():
    """Each command's name, with its flags."""
    flags = {}
    for context in leaves():
        command = context.command_path.removeprefix("bedside ")
        flags[command] = {flag for each in context.command.params for flag in each.opts if flag.startswith("--")}
    return flags


def with_values(choices):
    return {*choices, *(f"{key}={value}" for key, values in choices.items() for value in values)}


def offered_options(task):
    return with_values({key: option.choices for key, option in task.options.items()})


def offered_keys(owner):
    choices = {}
    for key, field in KEY_OWNERS[owner].model_fields.items():
        is_choice = typing.get_origin(field.annotation) is typing.Literal
        choices[key] = typing.get_args(field.annotation) if is_choice else ()
    return with_values(choices)


def offered_formats():
    return set(built_in_formats())


def python_object(name):
    """What a dotted name stands for. Users are handed objects of three classes that they never import."""
    first, *rest = name.split(".")
    if first == "Difference":
        _, difference = typing.get_args(typing.get_type_hints(bedside.Comparison)["metrics"])
        return difference
    return reduce(getattr, rest, {"Role": Role, "Chat": Chat}.get(first) or getattr(bedside, first))


def offered_attributes(name):
    kind = python_object(name)
    # These set attributes in their constructors.
    if kind is bedside.Roles:
        return set(dir(bedside.Roles(["candidate"], None)))
    if kind is bedside.Provider:
        return set(dir(bedside.Provider("", base_url="", api_key="", extra_body={})))
    return {*dir(kind), *(field for base in kind.__mro__ for field in inspect.get_annotations(base))}


# Bedside keeps to the list


@pytest.mark.parametrize("command", PROMISED["commands"])
def test_a_promised_command_has_its_flags(command):
    assert names_in(PROMISED["commands"][command]) - offered_flags()[command] == set()


@pytest.mark.parametrize("name", promised_options())
def test_a_promised_task_has_its_options(name):
    # A benchmark's name stands for several tasks, and an option may suit only some of them.
    offered = {option for task in bedside.tasks(name) for option in offered_options(task)}
    assert promised_options()[name] - offered == set()


@pytest.mark.parametrize("owner", PROMISED["keys"])
def test_promised_keys_are_known(owner):
    assert names_in(PROMISED["keys"][owner]) - offered_keys(owner) == set()


@pytest.mark.parametrize("arguments", PROMISED["accepted"])
def test_a_promised_option_is_accepted(arguments, cli, serve):
    model = [] if " model=" in arguments else ["--model", "openai/m"]
    finished = cli("run", *arguments.split(), *model, "--base-url", serve().url, "--limit", 1, "--dry-run")
    assert finished.exit_code == 0, finished.output


def test_a_run_in_place_of_a_review_command_draws_a_review(cli):
    run = bedside.run("demo/triage", lambda _: "urgent", limit=2, progress=False)
    assert cli("review", run.path, "--out", "check").exit_code == 0
    assert bedside.review.show("check").cases == 2


def test_the_promised_export_formats_are_offered():
    assert names_in(PROMISED["export_formats"]) - offered_formats() == set()


@pytest.mark.parametrize("call", PROMISED["calls"], ids=lambda call: call.partition("(")[0])
def test_a_promised_call_fits(call):
    name, promised = promised_call(call)
    signature = inspect.signature(python_object(name))
    keywords = {parameter.arg for parameter in promised.kwonlyargs}
    # `**options` would swallow a parameter that is gone.
    assert keywords - signature.parameters.keys() == set()
    if promised.kwarg:
        keywords.add("any_other_keyword")
    signature.bind(*promised.args, **dict.fromkeys(keywords))


@pytest.mark.parametrize("name", PROMISED["attributes"])
def test_a_promised_class_has_its_attributes(name):
    assert names_in(PROMISED["attributes"][name]) - offered_attributes(name) == set()


# The list keeps up with the docs


@cache
def sections():
    """For each section of the user docs, its code blocks and code spans as (language, code). A span has no language."""
    found = []
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]:
        # Pages for Bedside's own developers name its private parts.
        if page.is_relative_to(ROOT / "docs/development"):
            continue
        for section in re.split(r"^##+ ", page.read_text(encoding="utf-8"), flags=re.M):
            pieces = re.findall(r"```(\w*)\n(.*?)```|`([^`]+)`", section, re.S)
            found.append([(language, block or span) for language, block, span in pieces])
    return found


def all_code():
    return [code for section in sections() for _, code in section]


def shown_words():
    """The words in the docs' code, and each `key=value` among them."""
    text = "\n".join(all_code())
    pairs = re.findall(r'(\w+)(?:=| = ")([\w-]+)', text)
    return {*re.findall(r"[\w/-]+", text), *(f"{key}={value}" for key, value in pairs)}


def shown_command_lines():
    """What follows `bedside` in each command line, and in each command's help, without quoted values and comments."""
    for code in all_code():
        if usage := re.match(r"Usage: bedside (.*)", code):
            yield " ".join([usage[1], *re.findall(r"^  (--[\w-]+)", code, re.M)])
            continue
        for line in re.findall(r"^(?:\$ )?bedside ([a-z].*)", code.replace("\\\n", " "), re.M):
            yield re.sub(r"""".*?"|'.*?'|[#|&].*""", "", line)


def python_names_in(section):
    """The names that a section's Python imports, defines, reads or passes, and those in its spans."""
    names = set()
    for language, code in section:
        if language == "python":
            for node in ast.walk(ast.parse(code)):
                match node:
                    case ast.alias(name=name) | ast.keyword(arg=name) | ast.Attribute(attr=name):
                        names.add(name)
                    case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.Name(id=name):
                        names.add(name)
        elif not language and re.search(r"^[\w.]+=?$|\w\(", code):
            names.update(re.findall(r"\w+", code))
    return {name for name in names if name and not name.startswith("_")}


def test_the_commands_and_flags_in_the_docs_are_promised():
    missing, seen = set(), set()
    for line in shown_command_lines():
        words = re.sub(r"^review RUN", "review draw RUN", line).split()
        if words in (["data"], ["review"]):
            continue
        command = " ".join(words[:2]) if words[0] in ("data", "review") else words[0]
        seen.add(command)
        flags = set(re.findall(r"(?<!\S)--[\w-]+", line)) - {"--help"}
        missing |= {f"{command} {flag}" for flag in flags - names_in(PROMISED["commands"].get(command, ""))}
    assert seen == PROMISED["commands"].keys(), ADD_THEM
    assert missing == set(), ADD_THEM
    # A flag may be hidden from the help, and shown on its own.
    promised = names_in(" ".join(PROMISED["commands"].values()))
    assert (shown_words() & set().union(*offered_flags().values())) - promised == set(), ADD_THEM


def test_the_options_on_the_docs_command_lines_are_promised():
    """A Python task in an example has options of its own."""
    lines = [line for line in shown_command_lines() if not re.search(r"^run \w+\.py", line)]
    shown = set(re.findall(r"(?<!\S)(\w+)=", "\n".join(lines)))
    promised = names_in(" ".join([*PROMISED["tasks"].values(), *PROMISED["keys"].values(), *PROMISED["accepted"]]))
    assert shown
    assert shown - promised == set(), ADD_THEM


def test_the_tasks_and_options_in_the_docs_are_promised():
    shown, promised = shown_words(), promised_options()
    tasks = [task for task in bedside.tasks() if task.name in shown]
    assert tasks
    assert {task.name for task in tasks} - promised.keys() == set(), ADD_THEM
    missing = {task.name: (offered_options(task) & shown) - promised[task.name] for task in tasks}
    assert {name: options for name, options in missing.items() if options} == {}, ADD_THEM


@pytest.mark.parametrize("owner", KEY_OWNERS)
def test_the_keys_in_the_docs_are_promised(owner):
    shown = offered_keys(owner) & shown_words()
    assert shown
    assert shown - names_in(PROMISED["keys"][owner]) == set(), ADD_THEM


def test_the_export_formats_in_the_docs_are_promised():
    assert offered_formats() & shown_words() == names_in(PROMISED["export_formats"]), ADD_THEM


def test_the_functions_and_classes_in_the_docs_are_promised():
    shown = set().union(*map(python_names_in, sections()))
    promised = {*PROMISED["attributes"], *(promised_call(call)[0] for call in PROMISED["calls"])}
    promised |= {name.partition(".")[0] for name in promised}
    for prefix, module in (("", bedside), ("data.", bedside.data), ("review.", bedside.review)):
        names = {prefix + name for name in shown.intersection(module.__all__)}
        assert names
        assert names - promised == set(), ADD_THEM


def test_the_attributes_and_parameters_in_the_docs_are_promised():
    """A word counts as an attribute or a parameter in a section that also names its class or function."""
    calls = dict(map(promised_call, PROMISED["calls"]))
    attributes = {name: names_in(listed) for name, listed in PROMISED["attributes"].items()}
    for name, parameters in calls.items():
        owner, _, method = name.partition(".")
        if owner[0].isupper():
            # A method is listed as a call, and so are the fields that a program only gives to a constructor.
            members = [method] if method else parameter_names(parameters)
            attributes.setdefault(owner, set()).update(members)
    missing = set()
    for section in sections():
        shown = python_names_in(section)
        for owner, promised in attributes.items():
            # The docs call an object after its class, as in `ward.history`.
            if owner in shown or any(re.search(rf"\b{owner.lower()}\.\w", code) for _, code in section):
                own = offered_attributes(owner) - {*dir(str), *dir(BaseModel)}
                missing |= {f"{owner}.{name}" for name in (shown & own) - promised}
        for name in (name for name in calls if name.rpartition(".")[2] in shown):
            promised = parameter_names(calls[name])
            parameters = inspect.signature(python_object(name)).parameters.values()
            offered = {each.name for each in parameters if each.kind is not each.VAR_POSITIONAL}
            missing |= {f"{name}({parameter})" for parameter in (shown & offered) - promised}
    assert sorted(missing) == [], ADD_THEM
