"""A character-level language model on input.txt, such as Karpathy's Tiny Shakespeare."""

from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

CONTEXT, EPOCHS = 64, 6

text = Path("input.txt").read_text()
alphabet = {letter: place for place, letter in enumerate(sorted(set(text)))}
windows = torch.tensor([alphabet[letter] for letter in text]).unfold(0, CONTEXT + 1, CONTEXT)
held_out = len(windows) // 20
train_set, validation = TensorDataset(windows[:-held_out]), windows[-held_out:]


class Net(nn.Module):
    def __init__(self, width, dropout):
        super().__init__()
        self.embed = nn.Embedding(len(alphabet), width)
        self.recur = nn.GRU(width, width, batch_first=True)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(width, len(alphabet)))

    def forward(self, rows):
        logits = self.head(self.recur(self.embed(rows[:, :-1]))[0])
        return cross_entropy(logits.flatten(0, 1), rows[:, 1:].flatten())


def train(config):
    model = Net(128, config["dropout"])
    optimizer = torch.optim.AdamW(model.parameters(), config["lr"], weight_decay=config["decay"])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    loader = DataLoader(train_set, batch_size=32, shuffle=True)
    for epoch in range(EPOCHS):
        model.train()
        for (rows,) in loader:
            optimizer.zero_grad()
            model(rows).backward()
            optimizer.step()
        schedule.step()
        with torch.no_grad():
            loss = model.eval()(validation)
        print(f"epoch {epoch}: validation loss {loss:.4f}")


train({"lr": 1e-3, "decay": 0.01, "dropout": 0.1})
