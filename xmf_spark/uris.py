"""From a location, as a user writes it, to an fsspec file system."""

import re
from typing import Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from xmf_spark.errors import InputError
from xmf_spark.hdfs import register_hdfs
from xmf_spark.retries import call_with_retries

register_hdfs()

_FILE_SCHEME = re.compile(r"^file:(//(localhost(?=/))?|(?=/))", re.IGNORECASE)
# Hadoop prints a URI without an authority with one slash.
_SINGLE_SLASH_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/(?!/)(.*)", re.DOTALL)
_SCHEMES_WITH_AUTHORITY = re.compile(r"s3[an]?|gs|gcs|abfss?|az|wasbs?|https?|s?ftp")
_PACKAGES = {
    **dict.fromkeys(("s3", "s3a"), "s3fs"),
    **dict.fromkeys(("gs", "gcs"), "gcsfs"),
    **dict.fromkeys(("abfs", "abfss", "az"), "adlfs"),
}


def normalize_location(location: str) -> str:
    """A local path for a `file:` URI, and `scheme:///path` for `scheme:/path`."""
    location = _FILE_SCHEME.sub("", location)
    if not (match := _SINGLE_SLASH_URI.fullmatch(location)):
        return location
    scheme, path = match.groups()
    if _SCHEMES_WITH_AUTHORITY.fullmatch(scheme):
        raise InputError(f"A URI that starts with {scheme}:/ needs two slashes: {scheme}://.")
    return f"{scheme}:///{path}"


def is_uri(location: str) -> bool:
    """False for a local path, also in the form of a `file:` URI."""
    return "://" in normalize_location(location)


def is_http_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def strip_query(location: str) -> str:
    """In any other location than an HTTP URL, ? is a wildcard."""
    return location.partition("?")[0] if is_http_url(location) else location


def open_file_system(location: str) -> tuple[Any, str]:
    """The file system of `location`, and the path in it."""
    location = normalize_location(location)
    if "://" not in location:
        return LocalFileSystem(), LocalFileSystem._strip_protocol(location)
    require_driver(location)
    # A process may outlive a job, and files come and go meanwhile.
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_http_url(location):
        # Its own retries would multiply ours, and they log the secret of a signed URL.
        options["retries"] = 0
    return call_with_retries(
        lambda: fsspec.url_to_fs(location, **options), f"{location} can't be opened"
    )


def require_driver(uri: str) -> None:
    """Raise InputError unless fsspec has a usable driver for the scheme. Contacts nothing."""
    scheme = uri.partition("://")[0]
    try:
        fsspec.get_filesystem_class(scheme.rpartition("::")[2])
    except (ImportError, ValueError) as error:
        package = _PACKAGES.get(scheme)
        hint = f"pip install {package} on the driver and the executors."
        raise InputError(f"{uri} can't be opened: {hint if package else error}") from None
    if scheme == "dbfs" and not {"instance", "token"} <= set(fsspec.config.conf.get("dbfs", ())):
        raise InputError(
            f"{uri} can't be opened: on Databricks, use the mounted path "
            f"/dbfs/{uri.partition('://')[2].lstrip('/')}. Elsewhere, set FSSPEC_DBFS_INSTANCE and "
            "FSSPEC_DBFS_TOKEN."
        )


def build_uri(system: Any, source: str, path: str) -> str:
    """The location of `path`, which `system` listed for `source`, with the source's authority."""
    if isinstance(system, LocalFileSystem):
        return path
    scheme, _, rest = normalize_location(source).partition("://")
    authority = rest.partition("/")[0]
    # What the driver's paths keep of the authority: a bucket, a container, or nothing.
    root = system._strip_protocol(f"{scheme}://{authority}/").rstrip("/")
    if root == authority != "":
        return f"{scheme}://{path}"
    return f"{scheme}://{authority}/{path.removeprefix(root).lstrip('/')}"
