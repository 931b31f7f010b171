"""GLISTER in a training loop of your own. No Ray, and no service."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from tithe import SubsetSampler

torch.manual_seed(0)
inputs, labels = load_digits(return_X_y=True)
rows = TensorDataset(torch.tensor(inputs / 16).float(), torch.tensor(labels))
train, guide, test = random_split(rows, [0.7, 0.1, 0.2])
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
optimizer = torch.optim.Adam(model.parameters(), 0.01)

loader = DataLoader(
    train, batch_size=16, sampler=SubsetSampler(model, train, guide, fraction=0.1, batch_size=16)
)
for _ in range(40):
    for inputs, labels in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

inputs, labels = test[:]
print(f"test accuracy {(model(inputs).argmax(dim=1) == labels).float().mean():.3f}")
