"""Routes for what a ready model shows of its quality."""

from fastapi import APIRouter, Response

from service.api import tags
from service.api.dependencies import ModelReference, Service
from service.api.problems import documented
from service.errors import Conflict, NotFound
from service.ml.evaluation.importance import Importance
from service.ml.train import ModelMetrics
from service.workflows import models

router = APIRouter(
    prefix="/v1/models/{model}", tags=[tags.RESULTS], responses=documented(NotFound, Conflict)
)


@router.get("/metrics", response_model=ModelMetrics)
def get_metrics(context: Service, model: ModelReference) -> Response:
    """AUC, the confusion matrix and more, on validation, out-of-bag and training rows."""
    return Response(models.document(context, model, "metrics"), media_type="application/json")


@router.get("/importance", response_model=Importance)
def get_importance(context: Service, model: ModelReference) -> Response:
    """What the model loses when each feature is shuffled, most important first."""
    return Response(models.document(context, model, "importance"), media_type="application/json")
