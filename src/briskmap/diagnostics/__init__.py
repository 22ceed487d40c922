"""Which parts of an embedding to believe."""

from briskmap.diagnostics.diagnosis import Diagnosis
from briskmap.diagnostics.loss import loss_by_epoch
from briskmap.diagnostics.markers import Marker, markers
from briskmap.diagnostics.separation import Cluster, Gap
from briskmap.diagnostics.stability import Stability, stability

__all__ = [
    "Cluster",
    "Diagnosis",
    "Gap",
    "Marker",
    "Stability",
    "loss_by_epoch",
    "markers",
    "stability",
]
