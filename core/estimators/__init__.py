"""scikit-learn estimators over the library."""
