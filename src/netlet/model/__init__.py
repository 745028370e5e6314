"""A trained model: it predicts and explains, and a file holds it. It knows nothing of training."""
