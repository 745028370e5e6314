"""Test accuracy and CPU time of netlet beside a tuned PyTorch ConvNet, on one thread each.

python benchmarks/pictures.py MNIST_DIR FASHION_DIR [--efforts quick,normal] [--seeds 3] [--png] [--no-peer]
"""

import argparse
import tempfile
from pathlib import Path
from time import process_time
from unittest.mock import patch

import numpy as np
import torch
from PIL import Image
from torch import nn

import netlet
from netlet.data.picture_folders import read_album
from netlet.learners.pictures.network import PictureLearner

PEER_BATCH = 128


def read(folder, training):
    album = read_album(folder, training=training, labelled=True)
    return album.pictures, np.array(album.labels, int)


def peer(train, test, epochs, seed):
    """Channels last, pooling before the norm, a fused optimizer, one cycle, and all pixels scaled beforehand."""
    torch.manual_seed(seed)
    (pixels, labels), (test_pixels, test_labels) = (
        ((torch.from_numpy(pictures.arrays) / 255 - 0.2) / 0.33, torch.from_numpy(y)) for pictures, y in (train, test)
    )
    layers = []
    for before, after, kernel in [(1, 16, 5), (16, 32, 3)]:
        layers += [nn.Conv2d(before, after, kernel, padding=kernel // 2), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(after), nn.ReLU()]
    layers += [nn.Flatten(), nn.Linear(32 * 7 * 7, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 10)]
    network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(labels)).split(PEER_BATCH)]
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.8, 0.95), weight_decay=0.05, fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, len(batches), pct_start=0.15, cycle_momentum=False)
    loss, began = nn.CrossEntropyLoss(label_smoothing=0.1), process_time()
    for rows in batches:
        optimizer.zero_grad()
        loss(network(pixels[rows]), labels[rows]).backward()
        optimizer.step()
        cycle.step()
    taken = process_time() - began
    right = netlet.predict(network, test_pixels, engine="torch").argmax(1) == test_labels
    return right.float().mean().item(), taken, taken


def ours(train, test, effort, seed):
    """The loop's time is all of training the members: tracing, loading the code and the held-out checks too."""
    loops, train_member = [], PictureLearner.train

    def timed(*arguments):
        began = process_time()
        member = train_member(*arguments)
        loops.append(process_time() - began)
        return member

    options = {"effort": effort, "n_jobs": 1, "random_state": seed}
    netlet.Classifier(**options, options={"epochs": 0.01}).fit(*train)  # imports, and fills the cache
    with patch.object(PictureLearner, "train", timed):
        began = process_time()
        model = netlet.Classifier(**options).fit(*train)
        whole = process_time() - began
    return model.score(*test), sum(loops), whole


def from_png(pictures, labels):
    with tempfile.TemporaryDirectory() as folder:
        for label in set(labels):
            Path(folder, str(label)).mkdir()
        for number, (picture, label) in enumerate(zip(pictures.arrays, labels, strict=True)):
            Image.fromarray(picture[0]).save(Path(folder, str(label), f"{number}.png"))
        began = process_time()
        found = read(Path(folder), True)
        print(f"Read {len(labels):,} PNG files in {process_time() - began:.1f} s")
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("--efforts", default="quick,normal")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--png", action="store_true", help="also train on MNIST written as PNG files")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)

    def show(name, contender, run, *arguments):
        accuracies, loops, wholes = np.transpose([run(*arguments, seed) for seed in range(options.seeds)])
        listed = ", ".join(f"{each:.2%}" for each in accuracies)
        print(f"| {name} | {contender} | {listed} | {np.median(loops):.1f} | {np.median(wholes):.1f} |", flush=True)

    print("| Set | Contender | Test accuracy by seed | Loop, CPU s | Whole fit, CPU s |")
    for name, folder, epochs in [("MNIST", options.mnist, 1), ("Fashion-MNIST", options.fashion, 3)]:
        train, test = read(folder, True), read(folder, False)
        if not options.no_peer:
            show(name, f"PyTorch, epochs={epochs}", peer, train, test, epochs)
        for effort in options.efforts.split(","):
            show(name, f"netlet, {effort}", ours, train, test, effort)
        if options.png and name == "MNIST":
            show("MNIST as PNG", "netlet, quick", ours, from_png(*train), test, "quick")


if __name__ == "__main__":
    main()
