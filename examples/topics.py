"""Find topics in SciPy's docstrings with BERTopic. Needs bertopic."""

import briskmap

briskmap.accelerate()  # before BERTopic imports umap

from bertopic import BERTopic  # noqa: E402
from scipy import integrate, linalg, ndimage, optimize, signal, special, stats  # noqa: E402
from sklearn.decomposition import TruncatedSVD  # noqa: E402
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

modules = integrate, linalg, ndimage, optimize, signal, special, stats
documents = [
    text[:500]
    for module in modules
    for name in sorted(module.__all__)
    if (text := getattr(module, name).__doc__)
]

model = BERTopic(
    # This needs no download. A name such as "all-MiniLM-L6-v2" gives better topics.
    embedding_model=make_pipeline(
        TfidfVectorizer(stop_words="english"), TruncatedSVD(100, random_state=0)
    ),
    umap_model=briskmap.UMAP(n_components=5, min_dist=0.0, metric="cosine", random_state=0),
    vectorizer_model=CountVectorizer(stop_words="english"),
    min_topic_size=15,
).fit(documents)

model.visualize_topics().write_html("topics.html")
print(model.get_topic_info()[["Count", "Name"]].head(10).to_string(index=False))
print(f"Topics: {max(model.topics_) + 1}")
