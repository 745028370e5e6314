"""Encoders of a few kilobytes, built from a configuration and saved as the hub would hold them."""

import json

import numpy as np
import torch

_random = np.random.default_rng(0)
WORDS = ["".join(_random.choice(list("bcdfghklmnprstvz"), 7)) for _ in range(200)]
SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}


def text_encoder(folder):
    """It knows that the words at even places of WORDS mean one thing, and the rest another. Their spelling does not."""
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import BertConfig, BertModel

    vocabulary = {word: number for number, word in enumerate(["[PAD]", "[UNK]", *WORDS])}
    torch.manual_seed(0)
    network = BertModel(BertConfig(vocab_size=202, intermediate_size=16, max_position_embeddings=34, **SIZES))
    meanings = network.embeddings.word_embeddings.weight.data
    meanings[2::2, 0], meanings[3::2, 0] = 0.2, -0.2
    network.save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel(vocabulary, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def picture_encoder(folder):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(image_size=32, patch_size=8, mlp_ratio=1, **SIZES)).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return folder


def texts(start=0, stop=120):
    """No telling word occurs twice."""
    return [f"this is the {word}" for word in WORDS[start:stop]], np.arange(start, stop) % 2


def photos(count=40, seed=0):
    """Bytes (count, 80, 100, 3) of noise, with a red or a blue patch in the upper half."""
    random = np.random.default_rng(seed)
    pixels = random.integers(60, 160, (count, 80, 100, 3), np.uint8)
    labels = np.array(["blue", "red"])[np.arange(count) % 2]
    for picture, label in zip(pixels, labels, strict=True):
        left = random.integers(10, 50)
        picture[:36, left : left + 40] = (250, 20, 20) if label == "red" else (20, 20, 250)
    return pixels, labels
