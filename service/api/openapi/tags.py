"""The sections of Swagger UI, in the order in which a user needs them."""

DATASETS, MODELS, RESULTS, SCORING = "Datasets", "Models", "Results", "Scoring"
EVALUATIONS, BATCHES, OPERATIONS = "Evaluations", "Batches", "Operations"
DEPLOYMENTS, DECISIONS, MONITORING = "Deployments", "Decisions", "Monitoring"
SEARCHES, PROTOCOLS = "Searches", "Protocols"

DESCRIPTIONS = {
    DATASETS: "Step 1. Upload a table, and check how it was read.",
    MODELS: "Step 2. Train in the background.",
    RESULTS: "Step 3. See how good a model is, and why.",
    SCORING: "Step 4. Get probabilities for new rows.",
    DEPLOYMENTS: "Step 5. Give a model and a policy a stable name.",
    DECISIONS: "Step 6. Approve, refer or decline, with reasons and a record.",
    MONITORING: "Step 7. Add outcomes, and watch for drift.",
    SEARCHES: "Try many algorithms and parameters, and keep the best.",
    EVALUATIONS: "Measure a model on other data, or against another model.",
    BATCHES: "Score a file of any size in the background.",
    PROTOCOLS: "Score with the clients of MLflow, KServe or Triton.",
    OPERATIONS: "Checks for load balancers and monitors.",
}
