"""netlet beside a frozen encoder with logistic regression: test accuracy, log loss, and CPU time on one thread.

    python benchmarks/encoders.py FOLDER...

A folder holds train/ and test/ with a sub-folder of photos for each class, or train.csv and test.csv with the columns
label and text. The peer is DINOv2-small at 224 pixels for photos, and for texts a sentence encoder of their language.
It runs in float32. netlet has encoder="auto", and where the processor has bfloat16 it runs with and without that.
"""

import argparse
import os
from pathlib import Path
from time import process_time

os.environ["TOKENIZERS_PARALLELISM"] = "false"

import numpy as np
import polars as pl
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer
from transformers import AutoModel, AutoTokenizer

from netlet import Classifier
from netlet.encoders.pretrained.linears import has_fast_products
from netlet.parallel.workers import limited_threads
from netlet.pipeline.encoder_choice import ENGLISH, MULTILINGUAL, PHOTOS

MEAN, DEVIATION = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


def read(folder, part):
    if (folder / part).is_dir():
        files = sorted((folder / part).glob("*/*"))
        return files, np.array([file.parent.name for file in files])
    table = pl.read_csv(folder / f"{part}.csv", infer_schema=False).fill_null("")
    return table["text"].to_list(), table["label"].to_numpy()


def load(kind, source):
    name, revision = source.split("@")
    return kind.from_pretrained(name, revision=revision)


def photo_embedder():
    network = load(AutoModel, PHOTOS)

    def embed(files):
        parts = []
        for start in range(0, len(files), 8):
            squares = [ImageOps.fit(Image.open(file).convert("RGB"), (224, 224)) for file in files[start : start + 8]]
            scaled = (torch.from_numpy(np.stack(squares)) / 255 - MEAN) / DEVIATION
            parts.append(network(scaled.permute(0, 3, 1, 2)).pooler_output)
        return torch.cat(parts).numpy()

    return embed


def text_embedder(source):
    """As sentence-transformers does it: batches of 32 by length, and the mean of the last layer."""
    network, tokenizer = load(AutoModel, source), load(AutoTokenizer, source)

    def embed(texts):
        order, parts = np.argsort(list(map(len, texts))), []
        for start in range(0, len(texts), 32):
            some = [texts[row] for row in order[start : start + 32]]
            batch = tokenizer(some, padding=True, truncation=True, return_tensors="pt")
            parts.append((network(**batch).last_hidden_state * batch["attention_mask"][:, :, None]).sum(1))
        return torch.cat(parts).numpy()[np.argsort(order)]

    return embed


def peer(examples):
    if isinstance(examples[0], Path):
        embed = photo_embedder()
    else:
        embed = text_embedder(ENGLISH if np.mean([text.isascii() for text in examples]) > 0.5 else MULTILINGUAL)
    head = LogisticRegressionCV(Cs=[1, 10, 100, 1000], cv=3, scoring="neg_log_loss", max_iter=500)
    return make_pipeline(FunctionTransformer(torch.no_grad()(embed)), Normalizer(), head)


def measure(model, folder):
    (X, y), (new, truth) = read(folder, "train"), read(folder, "test")
    started = process_time()
    model.fit(X, y)
    fitted = process_time()
    chances = model.predict_proba(new)
    seconds = f"{fitted - started:.1f} | {process_time() - fitted:.1f}"
    accuracy = np.mean(model.classes_[chances.argmax(1)] == truth)
    return f"{accuracy:.4f} | {log_loss(truth, chances, labels=model.classes_):.4f} | {seconds}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    switches = {"netlet": "1", "netlet, float32": "0"} if has_fast_products() else {"netlet": "0"}
    print("| Set | Model | Accuracy | Log loss | Fit, s | Predict, s |\n|---|---|---:|---:|---:|---:|")
    for folder in folders:
        for name, switch in switches.items():
            os.environ["NETLET_BFLOAT16"] = switch
            print(f"| {folder.name} | {name} | {measure(Classifier(n_jobs=1, random_state=0), folder)} |", flush=True)
        print(f"| {folder.name} | frozen encoder | {measure(peer(read(folder, 'train')[0]), folder)} |", flush=True)


if __name__ == "__main__":
    with limited_threads(1):
        main()
