"""Downloads a dataset's files into the data folder."""

import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from urllib.parse import quote

from swathbench.platform.errors import InputError
from swathbench.platform.io.outputs import Outputs
from swathbench.platform.plugins import DatasetPlugin, Download

_TIMEOUT_S = 30


def fetch(
    plugin: DatasetPlugin, data_folder: Path, mirrors: Sequence[str], outputs: Outputs, say: Callable[[str], None]
) -> list[Path]:
    """Returns the files, each checked against its checksum. One that is already there and right is kept."""
    folder = data_folder / plugin.name
    if plugin.obtain:
        raise InputError(
            f"{plugin.name} cannot be downloaded automatically. {plugin.obtain}, and put them in {folder}."
        )
    if not plugin.downloads:
        say(f"{plugin.name} needs no download.")
        return []
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Name another folder with --data.") from None
    return [_fetch_file(download, folder, mirrors, outputs, say) for download in plugin.downloads]


def _fetch_file(
    download: Download, folder: Path, mirrors: Sequence[str], outputs: Outputs, say: Callable[[str], None]
) -> Path:
    import pooch

    pooch.get_logger().setLevel("ERROR")
    say(download.name)
    if download.sha256 and (file := folder / download.name).exists() and pooch.file_hash(file) != download.sha256:
        outputs.check(file)
    for url in [f"{mirror.rstrip('/')}/{quote(download.name)}" for mirror in mirrors] or download.urls:
        try:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_S)
            checksum = download.sha256 and f"sha256:{download.sha256}"
            file = Path(pooch.retrieve(url, checksum, download.name, folder, downloader=downloader))
            return _unpacked(file, outputs) if file.suffix == ".zip" else file
        except InputError:
            raise
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            say(f"  {url}: {'wrong checksum' if 'SHA256' in str(error) else str(error)[:200]}")
    raise InputError(f"no address gave {download.name}. Try --mirror, or put the file in {folder} yourself.")


def _unpacked(archive: Path, outputs: Outputs) -> Path:
    try:
        with zipfile.ZipFile(archive) as files, outputs:
            for member in files.infolist():
                if not member.is_dir():
                    parts = [part for part in member.filename.split("/") if part != ".."]
                    outputs.write(archive.parent.joinpath(*parts), files.read(member))
    except zipfile.BadZipFile:  # such as an error page, which would otherwise be kept as the download
        archive.unlink()
        raise
    return archive
