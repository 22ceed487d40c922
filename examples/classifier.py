"""An embedding as features for a classifier, tuned and judged without leaking labels."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from briskmap import UMAP

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

# The pipeline hands UMAP the training labels. Held-out rows are placed without theirs.
pipeline = make_pipeline(UMAP(random_state=0), StandardScaler(), LogisticRegression())
grid = {"umap__n_neighbors": [5, 15], "umap__n_components": [2, 5]}
search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)

print(search.best_params_)
print(f"Accuracy on held-out rows: {search.score(X_test, y_test):.2f}")
