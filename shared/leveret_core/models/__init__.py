"""Model bundles and their predictors."""
