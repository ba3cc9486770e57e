"""Real architectures with tiny random weights, and a tokenizer made on the spot, so that nothing is downloaded."""

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_ATTENTION = {**_SIZES, "num_key_value_heads": 2, "max_position_embeddings": 512, "initializer_range": 0.4}
ARCHITECTURES = {
    "llama": _ATTENTION,
    "qwen3": {**_ATTENTION, "head_dim": 8},
    "gemma2": {**_ATTENTION, "head_dim": 8, "sliding_window": 8},
    "mistral": {**_ATTENTION, "sliding_window": 8},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 512, "initializer_range": 0.4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.4},
    "t5": {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
}


def _tokenizer(template):
    bytes_ = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.decoder = bytes_, decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<pad>", "<s>", "</s>"], initial_alphabet=bytes_.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(["the patient has a fever, and this is urgent or routine"], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", pad_token="<pad>", chat_template=template
    )


def tiny_model(folder, architecture="llama", *, template=TEMPLATE, seed=0):
    """Saves it, and returns its name for Bedside."""
    tokenizer = _tokenizer(template)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(architecture, **ARCHITECTURES[architecture], **tokens)
    torch.manual_seed(seed)
    loader_for(config).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf/{folder}"


def loader_for(config):
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
