import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA

from briskmap.metrics.reduction import reduce


@pytest.mark.parametrize("kind", [np.asarray, sp.csr_array])
def test_scores_and_their_inverse_match_scikit_learn(digits, kind):
    X, reference = digits[0], PCA(10).fit(digits[0])
    reduction, scores = reduce(kind(X), 10, key=0)
    np.testing.assert_allclose(scores, reference.transform(X), atol=0.02)
    np.testing.assert_allclose(
        reduction.restore(scores), reference.inverse_transform(scores), atol=0.02
    )
    np.testing.assert_array_equal(reduction(kind(X[5:6])), scores[5:6])
