"""Networks of random weights, with a tokenizer and prompts that are made on the spot, for perf/local_batches.py."""

import random
from dataclasses import dataclass
from itertools import count, islice, product
from string import ascii_lowercase

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers


@dataclass(frozen=True)
class Shape:
    sizes: dict[str, int]
    dtype: str
    # The jobs have this share of their prompts.
    scale: float
    # The batch sizes that `generate` is tried with. The fastest counts.
    batch_sizes: tuple[int, ...]
    matrix_size: int


def _sizes(layers, hidden, heads, head_size, vocabulary):
    return {
        "num_hidden_layers": layers,
        "hidden_size": hidden,
        "intermediate_size": 3 * hidden,
        "num_attention_heads": heads,
        "num_key_value_heads": heads // 4,
        "head_dim": head_size,
        "vocab_size": vocabulary,
    }


SHAPES = {
    # Qwen3-8B's.
    "8b": Shape(_sizes(36, 4096, 32, 128, 151_936), "bfloat16", 1, (64, 256), 8192),
    # Most CPUs have no arithmetic for bfloat16.
    "small": Shape(_sizes(4, 512, 8, 64, 8192), "float32", 1 / 16, (8, 16), 2048),
}


def save_files(shape, folder):
    """Saves all of a model but its weights. Returns its configuration, and the words that are one token each."""
    letters = ("".join(word) for length in count(2) for word in product(ascii_lowercase, repeat=length))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    words = list(islice(letters, shape.sizes["vocab_size"] - len(alphabet) - 1))
    # A byte-level vocabulary writes a space as Ġ.
    vocabulary = {token: id_ for id_, token in enumerate(["<end>", *alphabet, *(f"Ġ{word}" for word in words)])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [], ignore_merges=True))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<end>", pad_token="<end>", padding_side="left"
    ).save_pretrained(folder)
    config = transformers.Qwen3Config(**shape.sizes, tie_word_embeddings=False, eos_token_id=0, pad_token_id=0)
    config.save_pretrained(folder)
    return config, words


def random_network(config, dtype, device):
    torch.manual_seed(0)
    with torch.device(device):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=getattr(torch, dtype)).eval()
    # A logit of zero is never the best, so greedy replies run to their limit.
    network.lm_head.weight.data[config.eos_token_id] = 0
    return network


def random_prompts(words, number, own, shared=0, seed=0):
    """Prompts that open with the same `shared` tokens, and go on with `own` tokens, give or take a quarter."""
    draw = random.Random(seed)
    opening = draw.choices(words, k=shared)
    lengths = (draw.randint(own - own // 4, own + own // 4) for _ in range(number))
    return [" " + " ".join(opening + draw.choices(words, k=length)) for length in lengths]


def operations(config, tokens):
    """The arithmetic in the matrix products of a prefill, with the causal half of attention and one row of logits."""
    heads, shared = (count * config.head_dim for count in (config.num_attention_heads, config.num_key_value_heads))
    linear = config.hidden_size * (2 * heads + 2 * shared + 3 * config.intermediate_size)
    layers = config.num_hidden_layers * (tokens * linear + heads * tokens * (tokens + 1))
    return 2 * (layers + config.hidden_size * config.vocab_size)
