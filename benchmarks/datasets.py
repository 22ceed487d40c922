"""The benchmark's data sets: built on first use, then read from the user's cache folder."""

import gzip
import os
import pickle
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

FOLDER = user_cache_path("briskmap-benchmarks")
FASHION_CLASSES = np.array(
    ["T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Boot"]
)


def load(name):
    """Return the rows and the labels (None where the data has none) of one data set."""
    path = FOLDER / f"{name}.pickle"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        data = BUILDERS[name]()
        with tempfile.NamedTemporaryFile(dir=FOLDER, delete=False) as file:
            pickle.dump(data, file, protocol=5)
        os.replace(file.name, path)
    with path.open("rb") as file:
        return pickle.load(file)


def _debian(package):
    """Unpack a Debian package into the cache, which needs no root, and return its `usr/share`."""
    root = FOLDER / package
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True)
            (archive,) = Path(scratch).glob("*.deb")
            subprocess.run(["dpkg-deb", "-x", archive, "root"], cwd=scratch, check=True)
            Path(scratch, "root").rename(root)
    return root / "usr/share"


def _digits():
    X, labels = load_digits(return_X_y=True)
    return X.astype(np.float32), labels


def _fashion():
    folder = _debian("dataset-fashion-mnist") / "datasets/fashion-mnist"

    def read(kind, header):
        files = [folder / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
        return np.frombuffer(b"".join(gzip.decompress(f.read_bytes())[header:] for f in files), "B")

    return read("images-idx3", 16).reshape(-1, 784).astype(np.float32), read("labels-idx1", 8)


def _fashion_bits():
    X, labels = load("fashion")
    return (X > 127).astype(np.float32), labels


def _million():
    X, labels = load("fashion")
    images, pca = X.reshape(-1, 28, 28), PCA(50, random_state=0).fit(X)
    shifts = [(down, right) for down in (-1, 0, 1) for right in (-2, -1, 0, 1, 2)]
    parts = [pca.transform(np.roll(images, shift, (1, 2)).reshape(-1, 784)) for shift in shifts]
    chosen = np.random.default_rng(0).permutation(len(X) * len(shifts))[:1_000_000]
    return np.concatenate(parts)[chosen], np.tile(labels, len(shifts))[chosen]


def _definitions():
    """WordNet's definitions without their usage examples, and each one's lexicographer file."""
    texts, labels = [], []
    for part in ("noun", "verb", "adj", "adv"):
        for line in (_debian("wordnet-base") / f"wordnet/data.{part}").read_text().splitlines():
            if not line.startswith(" "):
                texts.append(line.partition("|")[2].partition('; "')[0].strip())
                labels.append(int(line.split()[1]))
    return np.array(texts, object), np.array(labels)


def _glosses():
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    texts, labels = _definitions()
    chosen = np.random.default_rng(0).choice(len(texts), 50_000, replace=False)
    encodings = [tokenizer.encode(text) for text in texts[chosen]]
    tokens = [np.array(e.ids)[np.array(e.attention_mask, bool)] for e in encodings]
    lengths, X = np.array([len(ids) for ids in tokens]), np.empty((len(chosen), 384), np.float32)
    for length in np.unique(lengths):  # a batch of one length needs no padding
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 128)):
            ids = np.array([tokens[row] for row in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            X[batch] = session.run(None, feed)[0].mean(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True), labels[chosen]


def _glosses_tfidf():
    texts, labels = _definitions()
    X = TfidfVectorizer(min_df=2, stop_words="english", dtype=np.float32).fit_transform(texts)
    kept = np.diff(X.indptr) >= 3
    return X[kept], labels[kept]


def _tokens():
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as weights:
        return weights.get_tensor("wte.weight"), None


def _patches():
    """A million squares of 6 × 6 color pixels, each labeled by the photograph it is from."""
    from PIL import Image

    squares = []
    for path in sorted((_debian("mate-backgrounds") / "backgrounds/mate/nature").glob("*.jpg")):
        pixels = np.asarray(Image.open(path).convert("RGB"))
        windows = np.lib.stride_tricks.sliding_window_view(pixels, (6, 6, 3))
        squares.append(windows[::5, ::5].reshape(-1, 108))
    X, labels = _shuffled(np.concatenate(squares), [len(each) for each in squares])
    return X.astype(np.float32), labels


def _shuffled(rows, sizes):
    """A million of these rows in random order, and the number of the part that each came from."""
    chosen = np.random.default_rng(0).permutation(len(rows))[:1_000_000]
    return rows[chosen], np.repeat(np.arange(len(sizes)), sizes)[chosen]


def _words():
    """A million words as sparse counts of three letters in a row. The label is the language."""
    names = "ngerman", "french", "spanish", "italian", "dutch", "portuguese"
    lists = [(_debian(f"w{name}") / "dict" / name).read_text().split() for name in names]
    words, labels = _shuffled(np.concatenate(lists, dtype=object), [len(each) for each in lists])
    counter = CountVectorizer(analyzer="char_wb", ngram_range=(3, 3), min_df=5, dtype=np.float32)
    return counter.fit_transform(words), labels


def _topics():
    """The same words in 128 dense columns, by latent semantic analysis."""
    X, labels = load("words")
    X = TfidfTransformer().fit_transform(X)
    return TruncatedSVD(128, random_state=0).fit(X[:100_000]).transform(X), labels


BUILDERS = {
    "digits": _digits,
    "fashion": _fashion,
    "fashion_bits": _fashion_bits,
    "million": _million,
    "glosses": _glosses,
    "glosses_tfidf": _glosses_tfidf,
    "tokens": _tokens,
    "patches": _patches,
    "words": _words,
    "topics": _topics,
}
