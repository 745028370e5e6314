import html
import json
import re

import numpy as np
import polars as pl
import pytest

import netlet
from netlet.report import charts, classes
from netlet.report.document import report_html

HOSTILE = ["<img src=x onerror=a=1>", "</script><b>%{x}&amp;", "<a href='//x'>y</a>", "好评"]


def cards(page):
    """Each card's title, with its chart's JSON or else its HTML."""
    found = {}
    for card in re.findall(r"<article.*?</article>", page.split("<footer>")[0], re.S):
        title, chart = re.search("<h3>(.*?)</h3>", card), re.search('application/json">(.*?)</script>', card)
        found[html.unescape(title[1]) if title else ""] = json.loads(chart[1]) if chart else html.unescape(card)
    return found


def table(rows=300):
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {"strong": random.normal(size=rows), "weak": random.normal(size=rows), "kind": random.choice(["a", "b"], rows)}
    )


def noise(rows=300):
    return np.random.default_rng(1).normal(size=rows)


def linear(kind):
    return kind(model="linear", random_state=0, n_jobs=1)


@pytest.fixture(scope="module")
def classifier():
    X = table()
    y = np.where(X["strong"] + noise() > 0, "yes", "no")
    return netlet.Classifier(hidden=(8,), epochs=3, effort="quick", engine="torch", random_state=0, n_jobs=1).fit(X, y)


def test_a_classifier_gets_every_part(classifier):
    page = report_html(classifier, command="netlet train x.csv", test_metrics={"accuracy": 0.123})
    found = cards(page)
    assert set(found) >= {
        "Against the baselines",
        "What to know about the data",
        "Confusion matrix",
        "Each class",
        "ROC",
        "Precision and recall",
        "Calibration",
        "Column importance",
        "The effect of strong",
        "The effect of kind",
        "Learning curves",
        "How each column was read",
    }
    assert "netlet train x.csv" in found["To repeat this run"]
    assert f"is right {classifier.metrics_['accuracy']:.1%} of the time" in page
    assert "On the test file: 12.3%" in page
    assert "holds sample rows of the data" in page


def test_the_confusion_matrix_agrees_with_the_score(classifier):
    text = cards(report_html(classifier))["Confusion matrix"]["data"][0]["text"]
    counts = np.array([[int(count or 0) for count in row] for row in text])
    assert counts.trace() / counts.sum() == pytest.approx(classifier.metrics_["accuracy"])


def test_precision_and_recall_of_each_class():
    rows = classes.per_class(np.array([0, 0, 0, 1, 2]), np.array([0, 0, 1, 1, 1]), ["a", "b", "c"]).rows
    assert rows == [
        ["a", 3, "100.0%", "66.7%", "80.0%"],
        ["b", 1, "33.3%", "100.0%", "50.0%"],
        ["c", 1, None, "0.0%", "0.0%"],
    ]


def test_effects_and_mistakes_are_the_true_ones():
    X = table()
    y = 3 * X["strong"].to_numpy() + 2 * (X["kind"] == "b").to_numpy() + 0.5 * noise()
    y[41] += 9
    found = cards(report_html(linear(netlet.Regressor).fit(X, y)))
    slope = found["The effect of strong"]["data"][0]
    assert np.polyfit(slope["x"], slope["y"], 1)[0] == pytest.approx(3, abs=0.2)
    kind = found["The effect of kind"]
    assert kind["layout"]["yaxis"]["ticktext"] == ["b", "a"]
    assert -np.diff(kind["data"][0]["x"]) == pytest.approx(2, abs=0.3)
    assert re.search(r"<tbody>\s*<tr><td[^>]*><span>42<", found[""])
    assert set(found) >= {"Predicted against true", "Residuals", "90% intervals", "Coefficients"}


def test_names_that_look_like_patterns_are_only_names():
    X = table().rename({"strong": "*", "kind": "^.*$"})
    assert "The effect of *" in cards(report_html(linear(netlet.Regressor).fit(X, X["*"].to_numpy() + noise())))


def test_a_leak_is_in_the_first_sentences():
    X = table()
    y = X["strong"].to_numpy() + noise()
    page = report_html(linear(netlet.Regressor).fit(X.with_columns(copy=y * 2), y))
    assert "leak in through “copy”" in page.split("</header>")[0]
    assert "Without “copy”" in cards(page)["Against the baselines"]


@pytest.mark.parametrize(
    ("kind", "columns", "title"),
    [
        (netlet.Regressor, ["strong"], "The fitted line"),
        (netlet.Regressor, ["strong", "weak"], "The fitted surface"),
        (netlet.Classifier, ["strong"], "The effect of strong"),
        (netlet.Classifier, ["strong", "weak"], "Decision boundary"),
    ],
)
def test_one_or_two_inputs_show_the_whole_function(kind, columns, title):
    X = table().select(columns)
    y = X["strong"].to_numpy() + noise()
    X[5, "strong"] = None
    assert title in cards(report_html(linear(kind).fit(X, y > 0 if kind is netlet.Classifier else y)))


def forecaster():
    days = np.datetime64("2024-01-01") + np.arange(300)
    X = table().select("strong", "weak").with_columns(day=pl.Series(days))
    return linear(netlet.Regressor).fit(X, X["strong"] + noise(), time="day")


def test_a_forecast_is_drawn_by_date():
    *_, truth, forecast = cards(report_html(forecaster()))["Forecast against truth"]["data"]
    assert truth["x"] == forecast["x"] == sorted(truth["x"])
    assert truth["x"][-1].startswith("2024-10-26")


def test_several_targets_each_get_their_charts():
    X = table()
    found = cards(report_html(linear(netlet.Regressor).fit(X, X.select(u=pl.col("strong") + noise(), v=noise()))))
    assert {"Each target", "Residuals: u", "Residuals: v"} <= set(found)


def test_a_saved_model_shows_its_scores_and_no_rows(classifier, tmp_path):
    classifier.save(tmp_path / "model.netlet")
    page = report_html(netlet.load(tmp_path / "model.netlet"))
    assert "Against the baselines" in cards(page)
    assert "The worst mistakes" not in page


def test_a_notebook_s_report_names_the_arguments_of_fit():
    X = table(60).with_columns(shop=np.arange(60) // 6)
    model = linear(netlet.Regressor).fit(X, np.arange(60) % 7, np.ones(60), groups="shop")
    assert ".fit(X, y, sample_weight=sample_weight, groups='shop')" in html.unescape(report_html(model))


@pytest.mark.parametrize("kind", [netlet.Classifier, netlet.Regressor])
@pytest.mark.parametrize("rows", [3, 8])
def test_a_tiny_table_has_a_report(kind, rows):
    assert "To repeat this run" in cards(report_html(linear(kind).fit(table(rows), np.arange(rows) % 2)))


def test_the_page_stays_small_with_many_rows_or_classes():
    X = table(12_000)
    many = linear(netlet.Classifier).fit(X[:3000], np.arange(3000) % 120)
    long = linear(netlet.Regressor).fit(X, X["strong"] + noise(12_000))
    for model in (many, long):
        assert len(report_html(model).split("<footer>")[0]) < 150_000
    assert len(cards(report_html(many))["Confusion matrix"]["data"][0]["z"]) == charts.MOST_CLASSES


def test_close_large_numbers_stay_apart():
    trace = charts.line([1.7e9, 1.7e9 + 1], [np.nan, 2.5])
    assert (trace["x"], trace["y"]) == ([1.7e9, 1.7e9 + 1], [None, 2.5])


@pytest.mark.parametrize("width", [1200, 390])
def test_hostile_names_stay_text_in_a_browser(visit, width):
    X = table().with_columns(pl.col("kind").replace({"a": HOSTILE[0], "b": HOSTILE[1]}))
    y = pl.Series(HOSTILE[0], np.array(HOSTILE)[np.digitize(X["strong"] + noise(), [-1, 0, 1])])
    X.columns = HOSTILE[1:]
    seen = visit(report_html(linear(netlet.Classifier).fit(X, y), title=HOSTILE[1], command=HOSTILE[0]), width)
    seen.check()
    page = seen.page
    assert page.locator("h1").inner_text() == f"Predicting {HOSTILE[0]}"
    assert HOSTILE[1] in page.title()
    assert set(page.locator("[aria-label=ROC] .legendtext").all_text_contents()) == set(HOSTILE)
    assert set(page.locator("[aria-label='Column importance'] .ytick").all_text_contents()) == set(HOSTILE[1:])

    point, cell = [{"curveNumber": 0, "pointNumber": 0}], {"xval": 0, "yval": 0}
    for chart, place in [("Column importance", point), ("Confusion matrix", cell), ("ROC", point)]:
        plot = page.locator(f"[aria-label='{chart}']")
        plot.evaluate("(plot, place) => Plotly.Fx.hover(plot, place, 'xy')", place)
        assert HOSTILE[1] in plot.locator(".hovertext").text_content()
    assert page.locator("main img, main a, svg [style*=bold]").count() == 0
    seen.check()


def test_a_forecast_and_a_surface_are_drawn_in_a_browser(visit):
    visit(report_html(forecaster())).check()
    X = table().select(pl.col("strong").alias(HOSTILE[0]), pl.col("weak").alias(HOSTILE[2]))
    visit(report_html(linear(netlet.Regressor).fit(X, noise()))).check()


def test_a_notebook_shows_the_same_report(visit, classifier):
    seen = visit(f"<meta charset='utf-8'>{classifier._repr_html_()}")
    frame = seen.page.frame_locator("iframe")
    frame.locator("[aria-label='Learning curves'] .js-line").first.wait_for(state="attached")
    assert frame.locator("h1").inner_text().startswith("Predicting")
    assert (seen.errors, seen.requests) == ([], [])


def reviews():
    random = np.random.default_rng(0)
    good = random.random(200) < 0.5
    fillers = [" ".join(random.choice(["the", "coat", "came", "today", "and", "was", "red"], 5)) for _ in good]
    texts = [
        f"{filler} {'好评' if praise else 'awful'} {HOSTILE[0]}" for filler, praise in zip(fillers, good, strict=True)
    ]
    texts[0] += " long" * 2000
    good[:4] = ~good[:4]
    return texts, good


def test_telling_words_are_charted_and_marked_in_a_browser(visit):
    texts, good = reviews()
    seen = visit(report_html(linear(netlet.Classifier).fit(texts, np.where(good, "好", "bad"))))
    seen.check()
    page = seen.page
    assert "awful" in page.locator("[aria-label='The most telling words for “bad”'] .ytick").first.text_content()
    assert "好评" in "".join(page.locator("mark.for").all_text_contents())
    quoted = page.locator("blockquote").all_inner_texts()
    assert all(HOSTILE[0] in text and len(text) < 500 for text in quoted)
    assert page.locator("main img").count() == 0


def test_texts_beside_numbers_show_both():
    texts, good = reviews()
    X = table(200).with_columns(review=pl.Series(texts))
    found = cards(report_html(linear(netlet.Regressor).fit(X, 3 * good + X["strong"].to_numpy() + noise(200))))
    assert {"The effect of strong", "The most telling words for “target”", "Examples"} <= set(found)


@pytest.mark.parametrize(("model", "channels"), [("auto", 3), ("linear", 1)])
def test_pictures_and_their_kernels_are_shown_in_a_browser(visit, model, channels):
    labels = np.arange(120) % 2
    pixels = np.random.default_rng(0).integers(0, 100, (120, channels, 12, 12), dtype=np.uint8)
    pixels[labels == 1, :, :6] += 150
    labels[::5] = 1 - labels[::5]
    fitted = netlet.Classifier(model=model, epochs=1, effort="quick", engine="torch", random_state=0, n_jobs=1)
    page = report_html(fitted.fit(pixels, np.array(HOSTILE)[labels]))
    assert {"Samples", "Kernels"} <= set(cards(page))
    assert ("Feature maps: layer 1" in cards(page)) == (model == "auto")
    seen = visit(page, 390)
    seen.check()
    assert f"said: {HOSTILE[0]}" in seen.page.locator("section", has_text="The worst mistakes").inner_text()


def test_tags_get_their_own_parts(visit):
    X = table()
    flags = np.column_stack([X["strong"] + noise() > 0, X["weak"] - noise() > 0, noise() > 1, noise() > 9])
    model = linear(netlet.Classifier).fit(X, pl.DataFrame(flags, HOSTILE))
    found = cards(page := report_html(model))
    assert set(found) >= {"Each tag", "The threshold", "Calibration", "The most mistakes", "The effect of strong"}
    assert f"above {model.threshold_}" in page and all(tag in found["Each tag"] for tag in HOSTILE)
    wrong = (model.held_out_.predicted > model.threshold_) != flags
    assert sum(found["The most mistakes"]["data"][0]["x"]) == wrong.sum()
    visit(page).check()
