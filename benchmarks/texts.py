"""netlet beside TF-IDF with logistic regression and fastText: test loss, accuracy, and the speed of fit and prediction.

    python benchmarks/texts.py FOLDER...             each with train.csv and test.csv, of the columns label and text
    python benchmarks/texts.py FOLDER... --pairs N   one set of N texts, each two reviews with the same label joined

netlet has encoder="auto" unless --encoder names another, and the results say which encoder its model kept.
Every contender runs on one thread in a process of its own, so that its peak memory can be told.
"""

import argparse
import os
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import numpy as np
import polars as pl


def netlet_contender(options):
    from netlet import Classifier

    model = Classifier(effort=options.effort, encoder=options.encoder, random_state=0, n_jobs=1)
    return lambda texts, labels: model.fit(texts, labels).predict_proba


def tfidf_contender(options):
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline

    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), min_df=2, sublinear_tf=True)
    pipeline = Pipeline([("tfidf", vectorizer), ("logistic", LogisticRegression(C=10, max_iter=1000))])
    return lambda texts, labels: pipeline.fit(texts, labels).predict_proba


def fasttext_contender(options):
    import fasttext
    import rjieba

    def segmented(texts):
        return [" ".join(filter(str.strip, rjieba.cut(text.lower()))) for text in texts]

    def fit(texts, labels):
        # Kept until the end: fastText leaves most of its table uninitialised, and meets NaN in reused memory.
        words = segmented(texts)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            file.writelines(f"__label__{label} {text}\n" for label, text in zip(labels, words, strict=True))
            file.flush()
            chosen = {"epoch": 10, "lr": 0.5, "wordNgrams": 2, "dim": 16, "bucket": 200_000}
            model = fasttext.train_supervised(file.name, thread=1, verbose=0, **chosen)

        def predict(texts):
            names, chances = model.predict(segmented(texts), k=-1)
            return np.take_along_axis(np.array(chances), np.argsort(names, axis=1), axis=1)

        return predict

    return fit


CONTENDERS = {"netlet": netlet_contender, "tfidf": tfidf_contender, "fasttext": fasttext_contender}


def read(folder, part):
    """Texts, and labels numbered in sorted order."""
    table = pl.read_csv(folder / f"{part}.csv", infer_schema=False)
    return table["text"].fill_null("").to_list(), np.unique(table["label"].to_numpy(), return_inverse=True)[1]


def pairs(folders, part, count):
    """Each folder makes an equal share, from its own reviews."""
    random, texts, labels = np.random.default_rng(0), [], []
    for folder in folders:
        reviews, marks = read(folder, part)
        firsts = random.integers(len(reviews), size=count // len(folders))
        alike = [np.flatnonzero(marks == mark) for mark in range(marks.max() + 1)]
        texts += [f"{reviews[first]} {reviews[random.choice(alike[marks[first]])]}" for first in firsts]
        labels.append(marks[firsts])
    return texts, np.concatenate(labels)


def measure(name, options, folders):
    count = options.pairs
    train, (texts, labels) = (
        pairs(folders, part, size) if count else read(folders[0], part)
        for part, size in (("train", count), ("test", count // 10))
    )
    fit = CONTENDERS[name](options)
    start = process_time()
    predict = fit(*train)
    fitting, times = process_time() - start, []
    while len(times) < 3 and sum(times) < 2:
        start = process_time()
        chances = predict(texts)
        times.append(process_time() - start)
    right = chances[np.arange(len(labels)), labels] / chances.sum(1)
    return {
        "contender": name,
        "encoder": getattr(getattr(predict, "__self__", None), "encoder_", None) or "none",
        "accuracy": float(np.mean(chances.argmax(1) == labels)),
        "log_loss": -float(np.log(np.maximum(right, 1e-15)).mean()),
        "fit_seconds": fitting,
        "first_per_second": round(len(texts) / times[0]),
        "best_per_second": round(len(texts) / min(times)),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--pairs", type=int, default=0)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--encoder", default="auto")
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1", RAYON_NUM_THREADS="1")
    results = []
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for folders in [options.folders] if options.pairs else [[folder] for folder in options.folders]:
            for name in options.only:
                result = pool.submit(measure, name, options, folders).result()
                results.append({"set": "+".join(folder.name for folder in folders), **result})
                print(results[-1], file=sys.stderr)
    table = pl.DataFrame(results)
    means = table.group_by("contender", maintain_order=True).agg(
        pl.col("accuracy").mean(), pl.col("log_loss").log().mean().exp()
    )
    with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_width_chars=160, float_precision=4, tbl_formatting="MARKDOWN"):
        print(table, means, sep="\n")


if __name__ == "__main__":
    main()
