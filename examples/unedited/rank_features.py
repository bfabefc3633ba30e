"""Ranks the columns of a table by permutation importance. It knows nothing of coterie.

python rank_features.py TABLE.parquet, where the column `truth` holds the class.
"""

import sys

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.model_selection import train_test_split

X = pd.read_parquet(sys.argv[1])
y = X.pop("truth")
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
forest = RandomForestClassifier(random_state=0).fit(X_train, y_train)
found = permutation_importance(forest, X_test, y_test, random_state=0)
best = pd.Series(found.importances_mean, X.columns).nlargest(3)
print(f"test {forest.score(X_test, y_test):.3f}, led by {', '.join(best.index)}")
