"""Cross-validates the classifiers of a first course. It knows nothing of coterie.

python textbook_chapter.py TABLE.parquet, where the column `truth` holds the class.
"""

import sys

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

X = pd.read_parquet(sys.argv[1])
y = X.pop("truth")
models = {
    "Bayes": GaussianNB(),
    "logistic": LogisticRegression(max_iter=1000),
    "k-NN": KNeighborsClassifier(),
    "SVM": SVC(),
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": RandomForestClassifier(random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=30, random_state=0),
}
for name, model in models.items():
    scores = cross_val_score(make_pipeline(StandardScaler(), model), X, y)
    print(f"{name} {scores.mean():.3f}", end="  ")
