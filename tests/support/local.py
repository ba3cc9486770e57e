"""Requests for a model in this process, and what transformers itself replies to them."""

import torch
import transformers

from bedside import Message
from bedside.core.calls import Request
from bedside.models.local.generation import Generation
from tests.support.tiny_models import loader_for

SYSTEM = Message("system", "The patient has a fever, and this is a long opening that all prompts share.")
NOTES = ["a", "urgent or routine, the patient?", "fever " * 9, "a", "zzz " * 3, "the", "this is " * 14]


def request(note="a", *, system=SYSTEM, **fields):
    decoding = {"temperature": 0, "max_tokens": 12, **fields.pop("decoding", {})}
    return Request(messages=(*filter(None, [system]), Message("user", note)), decoding=decoding, **fields)


def plainly_generated(source, requests, device="cpu", **settings):
    """transformers' own `generate`, one prompt at a time."""
    tokenizer, config = (
        transformers.AutoTokenizer.from_pretrained(source),
        transformers.AutoConfig.from_pretrained(source),
    )
    network = loader_for(config).from_pretrained(source, dtype=torch.float32, use_kernels=False).to(device)
    return generated_by(network, tokenizer, requests, **settings)


def generated_by(network, tokenizer, requests, **settings):
    config, device = network.config, network.device
    for each in requests:
        turns = [message.to_dict() for message in each.messages]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt").to(device)
        tokens = network.generate(**prompt, do_sample=False, max_new_tokens=each.decoding["max_tokens"], **settings)[0]
        new = tokens if config.is_encoder_decoder else tokens[prompt["input_ids"].shape[1] :]
        yield tokenizer.decode(new, skip_special_tokens=True)


def generation(prompt, *, limit=8, constraint=None, logprobs=False, **decoding):
    """A reply that is about to be generated, and that only its limit ends."""
    return Generation(
        prompt,
        Request(messages=(), decoding={"temperature": 0, **decoding}, logprobs=logprobs),
        limit=limit,
        end_tokens=(),
        constraint=constraint,
        has_stopped=lambda _: False,
        token_text=str,
    )
