"""briskmap under umap-learn's names, for programs that were written for umap-learn."""
