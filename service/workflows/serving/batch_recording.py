"""Records a batch's rows as decisions, each exactly once however often its job is killed.

Scoring gives the same results on every try. Each transaction adds some decisions and raises the
batch's count of rows done, and only while the try still holds the job. A later try skips that many.
"""

from datetime import UTC, datetime, timedelta

import numpy as np
import orjson
import polars as pl

from service.errors import Conflict, Fault, NotFound, unknown_column
from service.ml.features.encoder import Encoder
from service.ml.features.parsing import Proofs
from service.ml.features.schema import Feature, Schema
from service.reading.options import FileOptions
from service.reading.reader import Chunk
from service.reading.values.dates import EPOCH
from service.reading.values.packing import as_texts
from service.reading.values.texts import MISSING_MARKERS, NameFinder, missing_markers
from service.runtime.arrays import Array
from service.runtime.threads import blocks
from service.store import attempts, decisions, deployments
from service.store.attempts import Attempt
from service.store.lookup import new_ids
from service.store.records import StoredBatch, StoredDecision
from service.store.resources import BATCHES
from service.store.tables import now
from service.workflows import applicants
from service.workflows.context import Context
from service.workflows.serving.batch_scoring import DecidedRows
from service.workflows.shadowing import challenger_probabilities

ROWS_AT_ONCE = 500  # In one transaction, for which a live decision may have to wait.
ROWS_AS_JSON = 20_000  # How many applicants are held as JSON at a time.
LAST_DAY = (datetime(9999, 1, 1, tzinfo=UTC) - EPOCH).days
_USABLE_REFERENCE = r"^[^\p{Cc}]{1,200}$"


def column_position(names: list[str], option: str, name: str | None) -> int | None:
    """The position of the column that an option names, if it names one."""
    if name is None:
        return None
    if (position := NameFinder(names).find(name)) is None:
        raise unknown_column(option, name, names, "a column of the file")
    return position


class BatchRecorder:
    """A `Recorder` for one try at a batch. It keeps the batch's record up to date as it goes."""

    def __init__(
        self,
        context: Context,
        attempt: Attempt,
        batch: StoredBatch,
        names: list[str],
        options: FileOptions,
        positions: tuple[int | None, int | None],
    ) -> None:
        assert batch.recording is not None
        self._context, self._attempt, self._names = context, attempt, names
        self._batch, self._recording = batch, batch.recording
        self._champion = context.models.get(batch.model_id)
        self._reference_at, self._date_at = positions
        self._schema = self._champion.model.description.inputs
        declared = missing_markers([*self._schema.options.missing, *options.missing])
        self._options, self._markers = options, declared - MISSING_MARKERS
        date = Feature(name=names[self._date_at or 0], type="date")
        self._date_encoder, self._proofs = Encoder(Schema(features=[date]), options), Proofs()

    def learn_formats(self, chunk: Chunk) -> None:
        if self._date_at is not None:
            self._date_encoder.add_proofs([chunk.columns[self._date_at]], self._proofs)

    def faults(self, chunk: Chunk) -> list[Fault]:
        faults, is_lacking = list[Fault](), {}
        if (at := self._reference_at) is not None:
            is_usable = chunk.texts(at).str.contains(_USABLE_REFERENCE).to_numpy()
            is_lacking[
                f"{self._names[at]!r} must be one line, of up to 200 characters."
            ] = ~is_usable
        if (at := self._date_at) is not None:
            encoded = self._date_encoder.from_cells(
                [chunk.columns[at]], len(chunk.lines), self._proofs
            )
            self._days, faults = encoded.matrix[:, 0], encoded.faults()
            is_dated = (self._days >= 0) & (self._days < LAST_DAY)
            is_dated[[(fault["row"] or 1) - 1 for fault in faults]] = True
            is_lacking[f"{self._names[at]!r} must be a date from 1970 to 9998."] = ~is_dated
        return faults + [
            {"message": message, "row": row + 1}
            for message, mask in is_lacking.items()
            for row in np.flatnonzero(mask).tolist()
        ]

    def record(self, chunk: Chunk, first_row: int, decided: DecidedRows) -> None:
        n_done = int(np.searchsorted(first_row + decided.rows, self._recording.rows_done))
        rest = DecidedRows(*(part[n_done:] for part in decided))  # type: ignore[arg-type]
        for group in blocks(len(rest.rows), ROWS_AS_JSON):
            some = DecidedRows(*(part[group] for part in rest))  # type: ignore[arg-type]
            made = self._as_decisions(chunk, some)
            for block in blocks(len(made), ROWS_AT_ONCE):
                self._write(made[block], first_row + int(some.rows[block][-1]) + 1)

    def _as_decisions(self, chunk: Chunk, decided: DecidedRows) -> list[StoredDecision]:
        rows, matrix, results = decided
        columns, recording = list(map(as_texts, chunk.only(rows).columns)), self._recording
        texts, bins = self._as_json(columns, matrix), self._champion.drift_reference.bins_of(matrix)
        nothing = [None] * len(rows)
        references = nothing if (at := self._reference_at) is None else columns[at].to_list()
        days = nothing if self._date_at is None else self._days[rows].tolist()
        shadow: list[float | None] = list(nothing)
        if recording.challenger_id:
            shadow = challenger_probabilities(
                lambda: self._context.models.get(recording.challenger_id or ""),
                (self._batch.policy or {})["bad_class"],
                list(map(orjson.loads, texts)),
            )
        common = {
            "deployment": recording.deployment,
            "revision": self._batch.facts.revision,
            "model_id": self._batch.model_id,
            "challenger_id": recording.challenger_id,
            "key_id": recording.key_id,
            "batch_id": self._batch.id,
            "created_at": now(),
        }
        return [
            StoredDecision(
                **common,
                **vars(result),
                id=id_,
                reference=references[row],
                applied_at=None if (day := days[row]) is None else _moment(day),
                applicant=texts[row],
                bins=bins[row].tobytes(),
                challenger_probability=shadow[row],
            )
            for row, (id_, result) in enumerate(
                zip(new_ids("dec", len(rows)), results, strict=True)
            )
        ]

    def _as_json(self, columns: list[pl.Series], matrix: Array) -> list[bytes]:
        """Each row as an applicant. A cell that is not a feature's stays text, or is null."""
        positions = self._champion.model.encoder.locate(self._names)
        features = dict(
            zip(positions, zip(self._schema.features, matrix.T, strict=True), strict=True)
        )
        values = {
            name: applicants.as_json_values(*features[at], cells)
            if at in features
            else applicants.as_plain_texts(cells, self._options, self._markers)
            for at, (name, cells) in enumerate(zip(self._names, columns, strict=True))
        }
        return pl.DataFrame(values).write_ndjson().encode().split(b"\n")[:-1]

    def _write(self, made: list[StoredDecision], rows_done: int) -> None:
        batch, recording = self._batch, self._recording
        recording.rows_done = rows_done
        batch.facts.recorded = (batch.facts.recorded or 0) + len(made)
        with self._context.db.write_step() as connection:
            if deployments.id_of(connection, recording.deployment) != recording.deployment_id:
                raise NotFound("deployment_not_found", "The deployment has been deleted.")
            decisions.add(connection, *made)
            # The job is locked only now. Postgres does not time out a worker that freezes amid many
            # inserts, and its lock would keep every other worker from taking over.
            if not attempts.holds(connection, self._attempt):
                raise Conflict("cancelled", "The batch was cancelled, or another worker has it.")
            BATCHES.update(connection, batch.id, recording=recording, facts=batch.facts)


def _moment(days: float) -> datetime:
    return EPOCH + timedelta(seconds=round(days * 86_400))
