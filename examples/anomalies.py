"""Spot a digit that the model never saw.

`transform` puts even a strange row beside its nearest neighbors, so a position does not show that
it is strange. `score_samples` looks at the distances in the input.
"""

from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from briskmap import UMAP

X_train, X_new, y_train, y_new = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = UMAP(random_state=0).fit(X_train[y_train != 4])

scores = model.score_samples(X_new)  # about -1 for a usual row, and lower for a strange one
print("The ten strangest rows show", *y_new[scores.argsort()[:10]])
print(f"Area under the ROC curve for the unseen digit: {roc_auc_score(y_new == 4, -scores):.2f}")
