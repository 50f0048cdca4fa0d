"""The output of `whytree predict`: the input's columns as they were, and then the answers."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import polars as pl
import typer

from whytree.core.data.features import text_of
from whytree.core.model.answer import path_text, reasons_text
from whytree.service.cli import display
from whytree.service.cli.output import destination
from whytree.service.cli.predict_input import InputBatch, RowResult
from whytree.service.datasets.reading.chunked import ChunkedReader
from whytree.service.infra.spreadsheet import without_formulas
from whytree.service.schemas.registry import Version

FORMATS = {"": "csv", ".csv": "csv", ".txt": "csv", ".tsv": "tsv"}
FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
MOST_CONTRIBUTIONS = 5
MOST_REFUSALS_SHOWN = 10


@contextmanager
def result_writer(
    output: Path | None, as_json: bool, versions: list[Version]
) -> Iterator["ResultWriter"]:
    file_format = FORMATS.get(output.suffix.lower()) if output else "jsonl" if as_json else "csv"
    if file_format is None:
        message = "its name must end in .csv, .tsv, .jsonl or .parquet"
        raise typer.BadParameter(message, param_hint="--output")
    with destination(output) as file, TemporaryDirectory() as folder:
        writer = ResultWriter(file, file_format, versions, Path(folder))
        yield writer
        writer.finish()


class ResultWriter:
    def __init__(
        self, file: IO[bytes], file_format: str, versions: list[Version], folder: Path
    ) -> None:
        self._file, self._format, self._folder = file, file_format, folder
        self._adverse = {v.version: v.policy.adverse_names if v.policy else [] for v in versions}
        self._usual_adverse = self._adverse[versions[0].version]
        self._types = _answer_types(versions)
        self._names: dict[str, str] = {}
        self._separator, self._decimal_comma = ",", False
        self._parts: list[Path] = []

    def begin(self, file: ChunkedReader) -> None:
        """Write the header. An added column gets a prefix if the input has one of its name."""
        taken = {name.casefold() for name in file.columns}
        for name in self._types:
            self._names[name] = name
            while self._names[name] in taken:
                self._names[name] = f"whytree_{self._names[name]}"
        if self._format in ("csv", "tsv"):
            separator = (file.separator or ",").replace(" ", ",")  # spaces would hide empty cells
            self._separator = "\t" if self._format == "tsv" else separator
            self._decimal_comma = file.has_decimal_comma and self._separator != ","
            names = [*file.columns, *self._names.values()]
            self._write_delimited(pl.DataFrame([names], orient="row"))

    def add(self, cells: pl.DataFrame, answers: list[RowResult]) -> None:
        added = pl.DataFrame(list(map(self._fields, answers)), self._types)
        added = added.with_columns(pl.col(pl.String).replace("", None))
        frame = cells.hstack(added.rename(self._names))
        if self._format == "jsonl":
            self._file.write(frame.write_ndjson().encode())
        elif self._format == "parquet":
            self._parts.append(self._folder / f"{len(self._parts)}.parquet")
            frame.write_parquet(self._parts[-1])
        else:
            self._write_delimited(frame)

    def finish(self) -> None:
        if self._parts:
            parts = [pl.scan_parquet(part) for part in self._parts]
            pl.concat(parts, how="vertical_relaxed").sink_parquet(self._file)

    def _fields(self, answer: RowResult) -> dict[str, Any]:
        if "id" not in answer:
            return {"error": answer["error"]["detail"] if answer else None}
        fields = {
            "decision": answer["decision"],
            "rule": answer.get("rule"),
            "prediction": answer["prediction"],
            "reasons": reasons_text(answer),
            "path": path_text(answer),
            "points": (answer.get("points") or {}).get("total"),
            "fallback": answer["fallback"],
            "warnings": " ".join([warning["message"] for warning in answer["warnings"]]),
            "version": answer["version"],
            "id": answer["id"],
        }
        if contributions := answer.get("contributions"):
            fields["contributions"] = _largest(contributions["features"])
        if (shares := answer["probabilities"]) is not None:
            predicted = fields["prediction"] = text_of(answer["prediction"])
            names = self._adverse.get(answer["version"], self._usual_adverse) or [predicted]
            known = [share for name, share in shares.items() if name in names]
            fields["probability"] = sum(known) if known else None
            fields["probability_of"] = " or ".join(names)
        return fields

    def _write_delimited(self, frame: pl.DataFrame) -> None:
        frame = without_formulas(pl.DataFrame(list(map(_writable, frame))))
        text = frame.write_csv(
            include_header=False, separator=self._separator, decimal_comma=self._decimal_comma
        )
        self._file.write(text.encode())


class Summary:
    """The totals that are printed at the end of a run."""

    def __init__(self) -> None:
        self.written = self.rows = self.refused = self._fallbacks = 0
        self._decisions: Counter[str] = Counter()
        self._versions: Counter[int] = Counter()
        self._refusals: list[str] = []
        self._receipt: str | None = None

    def add(self, batch: InputBatch, answers: list[RowResult]) -> None:
        decided = [answer for answer in answers if "id" in answer]
        refusals = [
            f"{batch.place.title()} {line}: {answer['error']['detail']}"
            for line, answer in zip(batch.lines, answers, strict=True)
            if "error" in answer
        ]
        self.written += len(answers)
        self.rows += len(decided) + len(refusals)
        self.refused += len(refusals)
        self._refusals = (self._refusals + refusals)[:MOST_REFUSALS_SHOWN]
        self._decisions.update(each["decision"] for each in decided if each["decision"] is not None)
        self._versions.update(each["version"] for each in decided)
        self._fallbacks += sum(each["fallback"] for each in decided)
        if decided:
            self._receipt = "{seq}:{hash}".format(**decided[-1]["audit"])

    def show(self, as_json: bool) -> None:
        if as_json:
            counts = {"rows": self.rows, "refused": self.refused, "fallbacks": self._fallbacks}
            mixes = {"decisions": dict(self._decisions), "versions": list(self._versions)}
            return display.show_json(counts | mixes | {"receipt": self._receipt})
        for refusal in self._refusals:
            display.print_err(refusal)
        mix = ", ".join(f"{count:,} {name}" for name, count in self._decisions.most_common(10))
        lines = [f"Decided {self.rows - self.refused:,} of {self.rows:,} rows{mix and ': '}{mix}."]
        if self.refused:
            lines.append(f"Refused: {self.refused:,}. The output gives each row's error.")
        if self._fallbacks:
            lines.append(f"Fallbacks: {self._fallbacks:,}. The output's warnings say why.")
        if len(self._versions) > 1:
            lines.append(
                f"Versions {list(self._versions)} answered, by a rollout or a moved alias."
            )
        return display.print_err("\n".join(lines))


def _answer_types(versions: list[Version]) -> dict[str, Any]:
    answer: dict[str, Any] = {"prediction": pl.Float64}
    if versions[0].classes is not None:
        answer = {"prediction": pl.String, "probability": pl.Float64, "probability_of": pl.String}
    return {
        "decision": pl.String,
        **({"rule": pl.String} if any(v.policy and v.policy.rules for v in versions) else {}),
        **answer,
        **({"points": pl.Int64} if any(v.can.points for v in versions) else {}),
        "reasons": pl.String,
        "path": pl.String,
        **({"contributions": pl.String} if any(v.can.contributions for v in versions) else {}),
        "fallback": pl.Boolean,
        "warnings": pl.String,
        "version": pl.Int64,
        "id": pl.String,
        "error": pl.String,
    }


def _largest(contributions: list[dict[str, Any]]) -> str:
    largest = sorted(contributions, key=lambda part: -abs(part["effect"]))[:MOST_CONTRIBUTIONS]
    return "; ".join(f"{part['feature']} {part['effect']:+.3g}" for part in largest)


def _writable(cells: pl.Series) -> pl.Series:
    """CSV has no form for some of Parquet's types."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        texts = [None if cell is None else str(cell) for cell in cells.to_list()]
        return pl.Series(cells.name, texts, pl.String)
    return cells.cast(pl.String) if cells.dtype in (pl.Categorical, pl.Enum) else cells
