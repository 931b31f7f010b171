"""Models and optimisers with the habits that users' have."""

import math
from collections import deque

import numpy as np
import torch
from torch import nn
from torch.nn import functional

HEADS = {
    "none": lambda z: z,
    "sigmoid": torch.sigmoid,
    "written-out-sigmoid": lambda z: (1 / (1 + torch.exp(-z))).clamp(1e-6, 1 - 1e-6),
    "squeezed-sigmoid": lambda z: z.sigmoid().squeeze(),
    "log-sigmoid": functional.logsigmoid,
    "softmax": lambda z: z.softmax(dim=1),
    "log-softmax": lambda z: z.log_softmax(dim=1),
    "squeezed-softmax": lambda z: z.squeeze().softmax(dim=1),
    "small": lambda z: 0.5 + z / 100,
    "relu": torch.relu,
    "softplus": functional.softplus,
    "exp": torch.exp,
    "tanh": torch.tanh,
    "wide-tanh": lambda z: 5 * z.tanh(),
    "softmax-over-rows": lambda z: z.log_softmax(dim=0),
    "sixteen-rows": lambda z: z.view(16, z.shape[1]),
    "up-to-sixteen-rows": lambda z: z + torch.zeros(16, 1)[: len(z)],
    "random": lambda z: functional.dropout(z, 0.3, training=True),
}


class Headed(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        self.linear = nn.Linear(math.prod(data.shape), config.get("outputs", data.outputs))
        self.head = config.get("head", "none")

    def forward(self, inputs):
        return HEADS[self.head](self.linear(inputs.flatten(1)))


class SoftmaxInEvaluation(Headed):
    def forward(self, inputs):
        logits = super().forward(inputs)
        return logits if self.training else logits.softmax(dim=1)


class LearntRange(Headed):
    def __init__(self, config, data):
        super().__init__(config, data)
        self.log_scale = nn.Parameter(torch.zeros(()))

    def forward(self, inputs):
        return super().forward(inputs).tanh() * self.log_scale.exp()


class Untraceable(Headed):
    def forward(self, inputs):
        return super().forward(inputs if inputs.max() < 1e6 else -inputs)


class Forgetful(Untraceable):
    """Its shift is in no state dict."""

    def __init__(self, config, data):
        super().__init__(config, data)
        self.shift = torch.randn(data.outputs)

    def forward(self, inputs):
        return super().forward(inputs) + self.shift


class Counting(Untraceable):
    """Its outputs depend on state that is no tensor."""

    seen = 0

    def forward(self, inputs):
        self.seen += self.training
        return super().forward(inputs) * (1 + self.seen / 100)

    def get_extra_state(self):
        return {"seen": np.int64(self.seen), "tags": {"a"}}

    def set_extra_state(self, state):
        self.seen = int(state["seen"])


class Late(Untraceable):
    """Makes a layer in its first forward."""

    def forward(self, inputs):
        outputs = super().forward(inputs)
        if not hasattr(self, "late"):
            self.late = nn.Linear(outputs.shape[1], outputs.shape[1])
        return self.late(outputs)


class Sparse(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        self.table = nn.Embedding(2 * math.prod(data.shape), data.outputs, sparse=config.get("sparse", True))
        nn.init.zeros_(self.table.weight)

    def forward(self, inputs):
        bits = (inputs.flatten(1) > 0).long()
        return self.table(2 * torch.arange(bits.shape[1]) + bits).sum(dim=1) / 8


class Merging(Headed):
    """As a LoRA layer does, it works differently until `train` is called, which returns nothing here."""

    merged = False

    def train(self, mode=True):
        super().train(mode)
        self.merged = not mode

    def forward(self, inputs):
        assert self.merged != self.training
        return super().forward(inputs)


class WithoutBatchFirst(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        self.lstm, self.linear = nn.LSTM(8, 16), nn.Linear(16, data.outputs)

    def forward(self, inputs):
        return self.linear(self.lstm(inputs[:, 0])[0][:, -1])


class LightningModule(nn.Module):
    """Stands in for Lightning's, which is slow to import."""

    def training_step(self, batch, index):
        raise NotImplementedError


class Lit(Headed, LightningModule):
    pass


class LitWithSteps(Lit):
    def training_step(self, batch, index):
        return functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def late_lightning(config, data):
    from tests.workers.trainers import build

    return build(config, data)


def lazy(config, data):
    return nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(data.outputs))


def idle_lazy(config, data):
    model = Headed(config, data)
    model.idle = nn.LazyLinear(3)
    return model


def tied_and_frozen(config, data):
    sizes = [(math.prod(data.shape), 32), (32, 32), (32, 32), (32, data.outputs)]
    model = nn.Sequential(nn.Flatten(), *(nn.Linear(*size) for size in sizes))
    model[3].weight = model[2].weight
    model[1].requires_grad_(False)
    return model


def scripted(config, data):
    return torch.jit.script(nn.Sequential(nn.Flatten(), nn.Linear(math.prod(data.shape), 1), nn.Sigmoid()))


def bce(outputs, labels):
    wanted = labels if outputs.numel() == len(labels) else functional.one_hot(labels, outputs.shape[1])
    return functional.binary_cross_entropy(outputs, wanted.float().view_as(outputs))


def bce_with_logits(outputs, labels):
    return nn.BCEWithLogitsLoss()(outputs.squeeze(1), labels.float())


def nll_of_log(outputs, labels):
    return functional.nll_loss(outputs.log(), labels)


class Stateful(torch.optim.Optimizer):
    """Keeps state in every place that an optimiser can, and of types that torch would not load."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr, "k": 0, "shape": lambda k: 1 + 1 / k})
        self.calls = 0

    @torch.no_grad()
    def step(self, closure=None):
        self.calls += 1
        self.state["total"] = self.state.get("total", 0) + np.float64(0.5)
        for group in self.param_groups:
            group["k"] += 1
            for each in group["params"]:
                state = self.state[each]
                state.setdefault("recent", deque(maxlen=2)).append(each.grad.clone())
                state["odd"] = ~state.get("odd", torch.tensor(False))
                state["norms"] = np.append(state.get("norms", ()), each.grad.norm().item())
                rate = (
                    group["lr"] * group["shape"](group["k"]) * (1 + 1 / self.calls + 1 / self.state["total"])
                )
                each -= rate * (1 + state["odd"]) * sum(state["recent"]) / (8 + state["norms"].mean())


class Sharpness(torch.optim.Optimizer):
    """Like SAM: it shares its groups with an inner optimiser, and demands its optional closure."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, {"lr": lr})
        self.inner = torch.optim.SGD(self.param_groups, lr, momentum=0.9)
        self.param_groups = self.inner.param_groups

    @torch.no_grad()
    def step(self, closure=None):
        assert closure is not None
        closure()
        self.inner.step()


class Averaging(torch.optim.SGD):
    """Like a schedule-free optimiser: the weights to score are not those that it trains."""

    def __init__(self, parameters, lr):
        super().__init__(parameters, lr)
        self.param_groups[0]["training"] = False
        self._scale(-1 / 3)

    def _scale(self, factor):
        for each in self.param_groups[0]["params"]:
            each.detach().mul_(factor)

    def train(self):
        if not self.param_groups[0]["training"]:
            self._scale(-3)
        self.param_groups[0]["training"] = True

    def eval(self):
        if self.param_groups[0]["training"]:
            self._scale(-1 / 3)
        self.param_groups[0]["training"] = False

    def step(self, closure=None):
        assert self.param_groups[0]["training"]
        super().step()


def optimizer(model, config):
    makers = {
        "stateful": Stateful,
        "sharpness": Sharpness,
        "averaging": Averaging,
        "lbfgs": lambda parameters, lr: torch.optim.LBFGS(parameters, lr, max_iter=2, history_size=3),
    }
    make = makers.get(config["optimizer"]) or getattr(torch.optim, config["optimizer"])
    return make(model.parameters(), config["lr"])


def fixed_optimizer(model, config):
    return torch.optim.Adam(model.parameters(), 0.01)
