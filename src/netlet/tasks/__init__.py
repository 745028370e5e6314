"""What is predicted: how a target is read, learned, scored and answered."""
