import torch
from torch import nn
from transformers import AutoModel


class Intents(nn.Module):
    """A linear layer on the mean of a text's tokens, which is what the encoder was pretrained to give."""

    def __init__(self, config, data):
        super().__init__()
        self.encoder = AutoModel.from_pretrained(data.tokenizer, add_pooling_layer=False)
        self.encoder.embeddings.requires_grad_(False)  # half of the weights, most of them for unused words
        self.head = nn.Linear(self.encoder.config.hidden_size, data.classes)

    def forward(self, input_ids, attention_mask):
        tokens = self.encoder(input_ids, attention_mask).last_hidden_state
        present = attention_mask[..., None]
        return self.head((tokens * present).sum(dim=1) / present.sum(dim=1))


def optimizer(model, config):
    """The new head learns much faster than the pretrained layers."""
    head = {"params": model.head.parameters(), "lr": config["head_lr"]}
    return torch.optim.AdamW([{"params": model.encoder.encoder.parameters()}, head], config["lr"], fused=True)
