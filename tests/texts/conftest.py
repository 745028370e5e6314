import numpy as np
import pytest

from netlet import Classifier

WORDS = {
    "good": ["great", "lovely", "很好", "满意"],
    "bad": ["awful", "broken", "太差", "失望"],
    "any": ["the", "shop", "box", "came", "today", "and", "was", "blue", "衣服", "快递", "颜色", "昨天", "价格"],
}


@pytest.fixture(scope="session")
def reviews():
    """Texts that mix Chinese and English, of which 70% are good. One in ten has the other class's word."""

    def make(rows=500, seed=0):
        draw = np.random.default_rng(seed)
        labels = draw.choice(["good", "bad"], rows, p=[0.7, 0.3])
        texts = []
        for label in labels:
            sort = label if draw.random() > 0.1 else {"good": "bad", "bad": "good"}[label]
            words = draw.permutation([*draw.choice(WORDS["any"], 6), draw.choice(WORDS[sort])])
            texts.append("".join(f" {word} " if word.isascii() else word for word in words).strip())
        return texts, labels

    return make


@pytest.fixture(scope="session")
def model(reviews):
    return Classifier(random_state=0, n_jobs=1).fit(*reviews())
