"""Lets MLflow find a registered model in a results folder that has been moved or copied.

MLflow knows only absolute paths. A model is registered as `swathbench:/RUN_ID/model` instead, and MLflow calls this
module, through an entry point, with the store that it has open.
"""

from typing import Any

from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils.file_utils import create_tmp_dir


class _Copying(LocalArtifactRepository):
    def download_artifacts(self, artifact_path: str, dst_path: str | None = None) -> str:
        """MLflow writes into the folder that it is given, so that is never the run's own."""
        return super().download_artifacts(artifact_path, dst_path or create_tmp_dir())


def repository(artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None) -> Any:
    """Returns the files that such a URI names."""
    import mlflow
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    from swathbench.platform.home import Home, sqlite_file

    run_id, _, path = artifact_uri.partition(":")[2].strip("/").partition("/")
    if database := sqlite_file(registry_uri or tracking_uri or mlflow.get_registry_uri()):
        return _Copying((Home(database.parent).run_folder(run_id) / path).as_uri())
    return get_artifact_repository(f"runs:/{run_id}/{path}", tracking_uri, registry_uri)
