import json

from tests.data.shards import _small_limits, loaded, on_cpu, table, write_shards  # noqa: F401
from tests.data.test_streamed_studies import CONFIG, forbid_shards
from tithe.selectors.baselines import Random
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.training import Training


def test_a_searchs_model_lists_suspects_without_reading_a_shard(tmp_path, home, monkeypatch):
    data = on_cpu(loaded(write_shards(tmp_path / "data", table()), home))
    forbid_shards(monkeypatch)
    training = Training.of(Recipe("mlp", CONFIG, Random(0.1), 1, seed=0, reviews_labels=True), data)
    training.train_until(1)
    (review,) = map(json.loads, training._further_files().values())
    assert review["rows_checked"] == data.train.sampled + len(data.validation) < len(data.train)
    assert all(0 < each["score"] <= 1 for each in review["suspects"])
