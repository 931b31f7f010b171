"""A function that builds a Hugging Face Trainer, around a tiny model with random weights."""

import torch
import transformers

from tests.workers.loops import note
from tithe.transformers import Callback

HISTORIES = []


def rows(count, seed, flipped=False):
    tokens = torch.randint(20, (count, 4), generator=torch.Generator().manual_seed(seed))
    return [{"input_ids": each, "labels": int((each[0] < 10) != flipped)} for each in tokens]


class Notes(transformers.TrainerCallback):
    def on_epoch_begin(self, args, state, control, **parts):
        note({"lr": args.learning_rate}, round(state.epoch or 0))


def train(config, trial):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=20, **sizes))
    usual = {"eval_strategy": "epoch", "logging_strategy": "epoch", "num_train_epochs": 99, "use_cpu": True}
    usual |= {"per_device_train_batch_size": 12, "per_device_eval_batch_size": 32, "disable_tqdm": True}
    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(
            "out", learning_rate=config["lr"], **usual | config.get("arguments", {})
        ),
        train_dataset=rows(32, 0),
        eval_dataset=rows(32, 0, config.get("flipped", False)),
        callbacks=[Callback(trial), Notes()],
    )
    trainer.train()
    HISTORIES.append([(each["epoch"], each["loss"]) for each in trainer.state.log_history if "loss" in each])
    trainer.evaluate(rows(8, 2))  # as of test rows
    trainer.save_model()
