"""Results as Markdown tables."""


def line(*cells):
    texts = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def header(*names):
    print()
    line(*names)
    line(*["---"] * len(names))
