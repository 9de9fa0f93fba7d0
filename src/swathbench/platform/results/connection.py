"""Opens MLflow's client for a store, with telemetry off."""

import logging
import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from swathbench.platform.errors import InputError
from swathbench.platform.home import Home
from swathbench.platform.results.upkeep import prepare_database

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SETTINGS = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "MLFLOW_ENABLE_ASYNC_LOGGING": "false"}
_DEFAULTS = {
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # MLflow's own retries would hide a wrong address for minutes. The outbox does the waiting instead.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
}


def connect(home: Home) -> "MlflowClient":
    """Returns a client that has been seen to work. An SQLite file is first made, upgraded or mended as it needs."""
    configure_mlflow()
    from mlflow import MlflowClient
    from mlflow.store.model_registry import sqlalchemy_store as registry
    from mlflow.store.tracking import sqlalchemy_store as tracking
    from mlflow.telemetry import set_telemetry_client

    set_telemetry_client()  # drops the sender of an MLflow that was imported before the settings were made
    for noisy in ("mlflow", "alembic", "urllib3"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    uri = home.tracking_uri
    try:
        if home.database:
            prepare_database(home, home.database)
            # MLflow keeps its connections for the whole process, though the file may since have been replaced.
            for store in (tracking, registry):
                if engine := store.SqlAlchemyStore._engine_map.get(uri):
                    engine.dispose()
        client = MlflowClient(uri, uri)
        client.search_experiments(max_results=1)
    except InputError:
        raise
    except Exception as error:
        reason = "it does not answer" if "Max retries" in str(error) else str(error).splitlines()[0]
        if not home.other_store:
            raise InputError(f"cannot keep results in {home.folder}: {reason}.") from None
        message = f"cannot open the MLflow store {shown_uri(uri)}: {reason}".replace(uri, shown_uri(uri))
        raise InputError(f"{message}. Check --tracking-uri and MLFLOW_TRACKING_URI.") from None
    return client


def configure_mlflow() -> None:
    """Makes the settings that MLflow reads on import, in this process or in a server that it starts."""
    os.environ.update(_DEFAULTS | dict(os.environ) | _SETTINGS)


def is_missing(home: Home) -> bool:
    """Whether the store is an SQLite file that does not exist yet, or is empty."""
    return home.database is not None and not (home.database.exists() and home.database.stat().st_size)


def shown_uri(uri: str) -> str:
    """Hides the password in a URI."""
    password = urlsplit(uri).password
    return uri.replace(f":{password}@", ":***@") if password else uri
