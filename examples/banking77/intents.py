from transformers import AutoModelForSequenceClassification


def build(config, data):
    return AutoModelForSequenceClassification.from_pretrained(
        data.tokenizer, num_labels=data.classes, hidden_dropout_prob=config["dropout"]
    )
