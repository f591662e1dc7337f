"""Trains the store's model, with scikit-learn here or with Spark MLlib."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from llmdyno import extras, settings
from llmdyno.analysis.prediction import training
from llmdyno.analysis.prediction.forest import Grow, grow_with_sklearn
from llmdyno.analysis.prediction.hardware import Gpu
from llmdyno.cluster.java import QUICK_START
from llmdyno.errors import StoreError
from llmdyno.tasks import jobs
from llmdyno.tasks.jobs import Say
from llmdyno.tasks.predict import gpu_table, measurements, model_file
from llmdyno.tasks.predict.measurements import Measurements
from llmdyno.tasks.predict.model_file import ModelFile
from llmdyno.tasks.query import Home
from llmdyno.warehouse.duck import Warehouse

# The job is too short to repay the optimising compiler.
_CONF = {"spark.driver.extraJavaOptions": " ".join(QUICK_START)}


@dataclass(frozen=True)
class Trained:
    """`path` and `trained_by` are None where there was nothing to learn from."""

    path: str | None
    trained_by: str | None
    points: int
    simulated_points: int
    left_out: int


def train(*, master: str | None = None, say: Say = lambda line: None, home: Home = None) -> Trained:
    """With Spark on a cluster, or where a `master` is given."""
    store = settings.home(home)
    with Warehouse(store, "all") as warehouse:
        found = measurements.read(warehouse, gpu_table.read())
    file = _trained(found, bool(master or settings.cluster(store)), master, say)
    if not (file.real or file.simulated):
        return Trained(None, None, 0, 0, 0)
    return Trained(
        model_file.write(store, file), file.trained_by, len(found.real), len(found.simulated), found.left_out
    )


def current(home: Path, gpus: Mapping[str, Gpu], say: Say, spark: bool = True) -> ModelFile:
    with Warehouse(home, "all") as warehouse:
        if (file := model_file.read(home)) and file.fingerprint == measurements.fingerprint(warehouse, gpus):
            return file
        found = measurements.read(warehouse, gpus)
    file = _trained(found, spark and bool(settings.cluster(home)) and not find_spec("sklearn"), None, say)
    if file.real or file.simulated:
        try:
            model_file.write(home, file)
        except StoreError as error:
            say(f"The model could not be kept, so it will be trained again next time. {error}")
    return file


def fit(found: Measurements, grow: Grow, trained_by: str) -> ModelFile:
    real, simulated = training.train(found.real, grow), training.train(found.simulated, grow, simulated=True)
    return ModelFile(model_file.FORMAT, found.fingerprint, trained_by, real, simulated)


def _trained(found: Measurements, on_spark: bool, master: str | None, say: Say) -> ModelFile:
    if not (points := len(found.real) + len(found.simulated)):
        return ModelFile(model_file.FORMAT, found.fingerprint, "", None, None)
    if not on_spark:
        extras.need("sklearn", "Training the predictor")
    older = f"; {found.left_out:,} older ones are past its limits" * bool(found.left_out)
    say(f"Training the predictor on {points:,} point{'s' * (points > 1)}{older}.")
    if not on_spark:
        return fit(found, grow_with_sklearn, "scikit-learn")
    with TemporaryDirectory(prefix="llmdyno-") as scratch:
        result = Path(scratch, "model.json")
        jobs.submit(
            "train", {"measurements": msgspec.to_builtins(found), "result": str(result)}, say, conf=_CONF, master=master
        )
        return model_file.decode(result.read_bytes())
