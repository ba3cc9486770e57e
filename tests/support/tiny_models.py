"""Real architectures with tiny random weights, and a tokenizer made on the spot, so that nothing is downloaded.

torch and transformers are imported late, so that a file of quick tests can import this for its one slow test.
"""

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.role }}]{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}[assistant]{% endif %}"
)
_SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_ATTENTION = {**_SIZES, "num_key_value_heads": 2, "max_position_embeddings": 512, "initializer_range": 0.4}
_WINDOW = {**_ATTENTION, "head_dim": 8, "sliding_window": 8}
_MIXED = {**_WINDOW, "layer_types": ["sliding_attention", "full_attention"]}
ARCHITECTURES = {
    "llama": _ATTENTION,
    "qwen3": {**_ATTENTION, "head_dim": 8},
    "qwen2": {**_MIXED, "use_sliding_window": True},
    "qwen3_moe": {**_ATTENTION, "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16},
    "gemma": {**_ATTENTION, "head_dim": 8, "tie_word_embeddings": False},
    "gemma2": _WINDOW,
    "gemma3_text": {**_MIXED, "tie_word_embeddings": False},
    "gemma3": {
        "text_config": {**_MIXED, "vocab_size": 300},
        "vision_config": {**_SIZES, "image_size": 8, "patch_size": 4},
        "mm_tokens_per_image": 4,
        "initializer_range": 0.4,
        "tie_word_embeddings": False,
    },
    # Its layers differ in the size of their heads.
    "gemma4_text": {**_MIXED, "global_head_dim": 16, "hidden_size_per_layer_input": 0, "tie_word_embeddings": False},
    "gpt_oss": {**_MIXED, "num_local_experts": 4, "num_experts_per_tok": 2},
    "granite": {**_ATTENTION, "attention_multiplier": 0.2, "logits_scaling": 2.0},
    "mistral": _WINDOW,
    "mixtral": {**_WINDOW, "num_local_experts": 4},
    "phi3": _WINDOW,
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 512, "initializer_range": 0.4},
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4, "initializer_range": 0.4},
    "t5": {"d_model": 32, "d_ff": 64, "d_kv": 8, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
}


def _tokenizer(template):
    import transformers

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


def tiny_model(folder, architecture="llama", *, template=TEMPLATE, seed=0, **sizes):
    """Saves it, and returns its name for Bedside."""
    import torch
    import transformers

    tokenizer = _tokenizer(template)
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(architecture, **(ARCHITECTURES[architecture] | sizes), **tokens)
    torch.manual_seed(seed)
    loader_for(config).from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf/{folder}"


def loader_for(config):
    import transformers

    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM
