"""Translates other model servers' wire formats to and from Woodlot's rows and scores.

`mlflow` is MLflow's format, and `inference` is the Open Inference Protocol of KServe and Triton.
Their endpoints are in the modules of the same names in `routes`.
"""
