"""Tunes an SVM on the handwritten digits. It knows nothing of coterie."""

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
grid = {"svc__C": [0.1, 1, 10, 100], "svc__gamma": [0.001, 0.003, 0.01, 0.03]}
search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(X_train, y_train)
print(f"cross-validated {search.best_score_:.3f}, test {search.score(X_test, y_test):.3f}")
