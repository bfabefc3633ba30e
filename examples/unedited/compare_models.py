"""Cross-validates three classifiers in worker processes. It knows nothing of coterie."""

from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

X, y = make_classification(20_000, 20, n_informative=10, random_state=0)
for model in (SVC(), KNeighborsClassifier(), RandomForestClassifier(random_state=0)):
    scores = cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=4, n_jobs=-1)
    print(f"{type(model).__name__} {scores.mean():.3f}", end="  ")
