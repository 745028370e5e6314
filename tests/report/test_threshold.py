"""The report of a rare class, and its slider."""

import ast
import html

import numpy as np
import pytest

from netlet import Classifier
from netlet.report.classes import ClassView
from netlet.report.document import report_html
from netlet.report.threshold import slider

RARE = "</script><img src=x onerror=a=1>"


def fitted(classes=2, cost=None):
    draw = np.random.default_rng(0)
    X = draw.normal(size=(800, 3))
    scores = 2 * X + draw.gumbel(size=X.shape) - [4, 0, 0]
    y = np.array([RARE, "fine", "other"])[scores[:, :classes].argmax(1)]
    return Classifier(model="linear", cost=cost, n_jobs=1, random_state=0).fit(X, y)


def test_the_report_leads_with_what_is_caught():
    model = fitted()
    header, counts = html.unescape(report_html(model).split("</header>")[0]), model.scores_.counts
    assert f"catches {counts['caught']} of {counts['cases']} cases" in header
    assert f"average precision is {model.metrics_['average_precision']:.4g}" in header and "of the time" not in header


@pytest.mark.parametrize(("classes", "cost"), [(2, {RARE: 7, "fine": 2}), (3, {RARE: 7, "other": 2})])
def test_each_stop_shows_what_its_option_gives(classes, cost):
    model = fitted(classes, cost)
    (block,) = slider(ClassView(model.result_))
    assert float(block.stops[block.start][1][-1][1]) == pytest.approx(model.metrics_["mean_cost"], rel=1e-3)
    _, figures, advice = block.stops[8]
    advised = fitted(classes, ast.literal_eval(advice.partition("cost=")[2])).result_
    truth, decided = advised.held_out.truth, ClassView(advised).decided
    paid = model.result_.model.task.costs[truth] * (decided != truth)
    expected = [np.sum((decided == 0) & (truth == 0)), np.sum((decided == 0) & (truth != 0)), paid.mean()]
    assert [float(figures[place][1]) for place in (0, 2, 3)] == pytest.approx(expected, rel=1e-3)


def test_the_slider_follows_the_keyboard(visit):
    model = fitted(cost={RARE: 4})
    seen = visit(report_html(model), width=420)
    card, counts = seen.page.locator(".slider"), model.scores_.counts

    def shown():
        caught, _, false, _ = card.locator("dd:not(.remark)").all_inner_texts()
        return card.locator("label b").inner_text(), int(caught), int(false)

    assert shown() == ("20%", counts["caught"], counts["false_alarms"])
    seen.page.get_by_role("slider", name=RARE).focus()
    for _ in range(10):
        seen.page.keyboard.press("ArrowLeft")
    position, caught, false = shown()
    assert position == "10%" and caught > counts["caught"] and false > counts["false_alarms"]
    assert card.locator(".advice").inner_text().endswith(f"cost={ {RARE: 9} }")
    assert card.locator("input").get_attribute("aria-valuetext").startswith(f"10%, Caught {caught}")
    seen.page.keyboard.press("End")
    assert shown() == ("99.9%", np.sum(model.held_out_.predicted[:, 0] > 0.999), 0)
    seen.check()


def test_the_mean_cost_follows_the_weights():
    draw = np.random.default_rng(1)
    X = draw.normal(size=(400, 2))
    y = X[:, 0] + draw.logistic(size=400) > 2
    model = Classifier(model="linear", cost={True: 5}, random_state=0).fit(X, y, sample_weight=1 + 3 * y)
    (block,) = slider(ClassView(model.result_))
    assert float(block.stops[block.start][1][-1][1]) == pytest.approx(model.metrics_["mean_cost"], rel=1e-3)
