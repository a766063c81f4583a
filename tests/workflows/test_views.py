import pytest
import sqlalchemy as sa

from service.store import tables
from service.store.database import Database
from tests.support.data import as_csv, loans
from tests.support.server import ok

pytestmark = pytest.mark.database


def test_what_todays_requests_would_refuse_is_shown_as_it_was_stored(server):
    api, db = server.api, Database(server.database_url)
    dataset = api.upload(as_csv(loans()))["id"]
    request = {"dataset": dataset, "target": "outcome", "grid": {"tree": {"max_depth": [2]}}}
    search = ok(api.post("/v1/searches?wait=120", json=request), 201)
    model = search["best_model"]
    retired = {"calibration": "beta", "withdrawn_option": 3}
    old_model = retired | {"algorithm": "extra_trees", "params": {"withdrawn": True}}
    old_search = retired | {"metric": "lift"}
    with db.write() as connection:
        for column, id_, changes in (
            (tables.models.c.recipe, model, old_model),
            (tables.searches.c.recipe, search["id"], old_search),
            (tables.datasets.c.info, dataset, {"options": retired}),
        ):
            is_it = column.table.c.id == id_
            stored = connection.scalar(sa.select(column).where(is_it))
            connection.execute(
                column.table.update().where(is_it).values({column: stored | changes})
            )
    db.close()
    for path, changes in (("models", old_model), ("searches", old_search), ("datasets", {})):
        listed = ok(api.get(f"/v1/{path}?limit=1"))["data"][0]
        assert listed == ok(api.get(f"/v1/{path}/{listed['id']}"))
        assert listed["id"] in (model, search["id"], dataset)
        assert changes.items() <= listed.items()
    api.delete(f"/v1/models/{model}").raise_for_status()
    api.delete(f"/v1/searches/{search['id']}").raise_for_status()
