"""The steps of fitting a forecasting model."""
