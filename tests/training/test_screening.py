"""A rare label is fitted on its hard negatives, and gets nearly the full fit's function."""

import numpy as np
from scipy import sparse

from hier_select.linear.solver import Features, centroid_scores, hard_rows, make_solver, solve


def test_a_common_label_keeps_every_row():
    target = np.arange(1000) % 4 == 0
    assert hard_rows(target, np.zeros(1000)).tolist() == list(range(1000))


def test_a_rare_label_keeps_its_positives_and_its_hard_negatives():
    words = np.random.default_rng(0).random((5000, 100)) < 0.1
    target = words[:, 0] & words[:, 1]
    rows = Features(sparse.csr_array(words.astype(np.float32)), np.zeros((5000, 0), np.float32))
    scales = np.ones(100, np.float32)
    kept = hard_rows(target, centroid_scores(rows.ngrams, target, scales))
    assert target[kept].sum() == target.sum()
    assert len(kept) < 1000
    assert (words[kept, 0] | words[kept, 1]).mean() > 0.75
    fitted = solve(make_solver(10, 0, (1, 1)), rows.take(kept), target[kept], scales, 1)
    assert ((fitted.margins(rows) > 0) == target).all()
