"""netlet beside TF-IDF with a logistic regression for each tag, on one thread.

python benchmarks/tags.py FOLDER    with train.csv and test.csv, of the columns text and tags, such as late;damaged

netlet runs with encoder="none" at each effort, and with its defaults, where encoder="auto".
"""

import os
import sys
from pathlib import Path
from time import process_time

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MultiLabelBinarizer

from netlet import Classifier


def read(path):
    table = pl.read_csv(path, infer_schema=False).fill_null("")
    return table["text"].to_list(), [cell.split(";") if cell else [] for cell in table["tags"]]


def main():
    (texts, tags), (test_texts, test_tags) = (read(Path(sys.argv[1], name)) for name in ("train.csv", "test.csv"))
    binarizer = MultiLabelBinarizer()
    flags, truth = binarizer.fit_transform(tags), binarizer.transform(test_tags)
    models = {
        f"{effort}, encoder={encoder}": Classifier(effort=effort, encoder=encoder, n_jobs=1, random_state=0)
        for effort, encoder in [("quick", "none"), ("normal", "none"), ("best", "none"), ("normal", "auto")]
    }
    models["tfidf"] = make_pipeline(
        TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True, max_features=8000),
        OneVsRestClassifier(LogisticRegression(C=100, max_iter=500)),
    )
    for name, model in models.items():
        model.fit(texts, flags)  # which imports and compiles
        start = process_time()
        model.fit(texts, flags)
        seconds, chances = process_time() - start, model.predict_proba(test_texts)
        print(
            f"{name}: micro-F1 {f1_score(truth, model.predict(test_texts), average='micro'):.3f},",
            f"average precision {average_precision_score(truth, chances):.3f},",
            f"log loss {log_loss(truth.ravel(), chances.ravel()):.4f}, fit {seconds:.1f} s",
        )


if __name__ == "__main__":
    main()
