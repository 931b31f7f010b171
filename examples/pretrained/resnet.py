import torch
from transformers import AutoModelForImageClassification


def build(config, data):
    return AutoModelForImageClassification.from_pretrained(
        "microsoft/resnet-50", num_labels=data.classes, ignore_mismatched_sizes=True
    )


def optimizer(model, config):
    """The pretrained layers learn more slowly than the new head."""
    backbone = {"params": model.resnet.parameters(), "lr": config["lr"] * config["backbone_share"]}
    return torch.optim.AdamW([backbone, {"params": model.classifier.parameters()}], config["lr"], fused=True)
