"""Fine-tuning a model until it knows some texts by heart."""

import torch
import transformers


def memorise(source, texts, folder, *, steps, rate, length=40):
    """Trains on each text's first `length` tokens, saves the model, and returns its name for Bedside."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    network = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32).train()
    rows = [ids for text in texts if len(ids := tokenizer.encode(text)[:length]) == length]
    batch, optimiser = torch.tensor(rows), torch.optim.AdamW(network.parameters(), lr=rate)
    for _ in range(steps):
        network(input_ids=batch, labels=batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"hf/{folder}"
