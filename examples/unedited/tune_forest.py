"""Tunes a random forest on the breast cancer table. It knows nothing of coterie."""

from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split

X, y = load_breast_cancer(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
grid = {"n_estimators": [50, 100, 200], "max_depth": [4, None], "min_samples_leaf": [1, 3]}
search = GridSearchCV(RandomForestClassifier(random_state=0), grid).fit(X_train, y_train)
print(f"cross-validated {search.best_score_:.3f}, test {search.score(X_test, y_test):.3f}")
