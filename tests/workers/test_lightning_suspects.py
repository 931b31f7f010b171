import lightning
import numpy as np
import torch

from tests.bench import Bench
from tests.workers.test_wrong_labels import exported, table


class Module(lightning.LightningModule):
    def __init__(self, config, data):
        super().__init__()
        self.layer = torch.nn.Linear(data.shape[0], data.classes)

    def forward(self, inputs):
        return self.layer(inputs)

    def training_step(self, batch, _):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.3)


def test_a_lightning_module_lists_suspects_once_it_has_trained(engine, home, tmp_path):
    source, labels, true = table(tmp_path / "rows.csv", 1500, 0, wrong=0.2)
    search = {"max_epochs": 2, "space": {"batch_size": 50}}
    bench = Bench(engine, home, data=source, model=f"{__name__}:Module", search=search)
    bench.finish()
    rows = [int(each["row"]) for each in exported(bench, "suspects.csv")[:50]]
    assert np.mean(labels[rows] != true[rows]) > 0.9
