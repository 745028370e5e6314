"""The public objects: estimators, the model file, export and tuning."""
