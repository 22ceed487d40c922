from serving import umap, undo_acceleration  # noqa: F401
