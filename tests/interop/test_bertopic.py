"""The real BERTopic, on made-up documents with ready-made embeddings."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import blobs

import briskmap

X, LABELS = blobs(700, d=48, centers=8)
WORDS = np.random.default_rng(0).integers(12, size=(700, 9))
DOCUMENTS = [
    " ".join(f"topic{label}word{word}" if word > 2 else f"shared{word}" for word in words)
    for label, words in zip(LABELS, WORDS, strict=True)
]


@pytest.fixture
def BERTopic(umap):
    return pytest.importorskip("bertopic").BERTopic


def test_its_default_model_is_ours(BERTopic, tmp_path):
    model = BERTopic(min_topic_size=30).fit(DOCUMENTS[:600], X[:600])
    assert type(model.umap_model) is briskmap.UMAP
    assert adjusted_rand_score(model.topics_, LABELS[:600]) > 0.95
    topics = model.transform(DOCUMENTS[600:], X[600:])[0]
    assert adjusted_rand_score(topics, LABELS[600:]) > 0.9

    for use_ctfidf in False, True:  # cosine and hellinger, on eight rows with two neighbors
        points = model.visualize_topics(use_ctfidf=use_ctfidf).data[0]
        assert len(set(zip(points.x, points.y, strict=True))) == 8
        assert np.isfinite([points.x, points.y]).all()
    assert len(model.visualize_documents(DOCUMENTS[:600], embeddings=X[:600]).data) > 8

    for serialization in "pickle", "safetensors":
        model.save(tmp_path / serialization, serialization=serialization)
        again = BERTopic.load(tmp_path / serialization).transform(DOCUMENTS[600:], X[600:])[0]
        assert adjusted_rand_score(again, topics) >= (1 if serialization == "pickle" else 0.9)


def test_a_given_model_with_some_labels(BERTopic):
    reducer = briskmap.UMAP(n_components=5, min_dist=0.0, metric="cosine", random_state=0)
    y = np.where(np.arange(700) % 2, LABELS, -1).tolist()
    model = BERTopic(umap_model=reducer, min_topic_size=30).fit(DOCUMENTS, X, y=y)
    assert reducer.embedding_.shape == (700, 5)
    assert adjusted_rand_score(model.topics_, LABELS) > 0.95
