"""The sections of Swagger UI, in the order of the work."""

DATASETS, MODELS, RESULTS, SCORING = "Datasets", "Models", "Results", "Scoring"
EVALUATIONS, BATCHES, OPERATIONS = "Evaluations", "Batches", "Operations"

DESCRIPTIONS = {
    DATASETS: "Step 1. Upload a table, and check how it was read.",
    MODELS: "Step 2. Train in the background.",
    RESULTS: "Step 3. See how good a model is, and why.",
    SCORING: "Step 4. Get probabilities for new rows.",
    EVALUATIONS: "Measure a model on other data, or against another model.",
    BATCHES: "Score a file of any size in the background.",
    OPERATIONS: "Checks for load balancers and monitors.",
}
