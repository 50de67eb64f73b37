"""A check that S3 requests go where Hadoop's `fs.s3a.*` settings say.

s3fs sends the requests, and it reads the environment and not Hadoop's configuration. Without this
check, the requests of a MinIO user would go to Amazon.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import fsspec

from xmf_spark.errors import InputError
from xmf_spark.redaction import without_secrets

_S3_URI = re.compile(r"s3a?://([^/]*)")
_AMAZON_ENDPOINT = re.compile(r".*\.amazonaws\.com(\.cn)?(:443)?/?")
_KEY_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE")


def get_s3_buckets(locations: Iterable[object]) -> set[str]:
    return {match[1] for location in locations if (match := _S3_URI.match(str(location)))}


def check_s3_settings(
    locations: Iterable[object], load_hadoop_settings: Callable[[], Mapping[str, str]]
) -> None:
    """Raise InputError if only Hadoop has an endpoint or keys for a bucket in `locations`."""
    buckets = get_s3_buckets(locations)
    if not buckets or (has_s3_endpoint() and _has_s3_keys()):
        return
    settings = load_hadoop_settings()
    for bucket in sorted(buckets):
        endpoint, access_key = (
            settings.get(f"fs.s3a.bucket.{bucket}.{name}") or settings.get(f"fs.s3a.{name}")
            for name in ("endpoint", "access.key")
        )
        missing = {}
        if endpoint and not _AMAZON_ENDPOINT.fullmatch(endpoint) and not has_s3_endpoint():
            url = endpoint if "://" in endpoint else f"https://{endpoint}"
            missing["fs.s3a.endpoint"] = f"AWS_ENDPOINT_URL={without_secrets(url)}"
        if access_key and not _has_s3_keys():
            missing["fs.s3a.access.key"] = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        if missing:
            raise InputError(
                f"Spark's configuration sets {' and '.join(missing)} for the bucket {bucket}, but "
                f"xmf takes S3 settings from the environment. Set {', '.join(missing.values())} on "
                "the driver, and on a cluster also as spark.executorEnv.NAME."
            )


def read_session_settings(spark: Any) -> dict[str, str]:
    """The `fs.s3a.*` settings of a session, including those set while it runs."""
    return _read_s3a_settings(spark._jsparkSession.sessionState().newHadoopConf())


def read_jvm_settings(jvm: Any) -> dict[str, str]:
    """The `fs.s3a.*` settings that a new session would have."""
    spark = jvm.org.apache.spark
    return _read_s3a_settings(
        spark.deploy.SparkHadoopUtil.get().newConfiguration(spark.SparkConf())
    )


def has_s3_endpoint() -> bool:
    """Whether s3fs is configured with an endpoint in this process."""
    options = fsspec.config.conf.get("s3", {})
    return bool(
        os.environ.get("AWS_ENDPOINT_URL")
        or os.environ.get("AWS_ENDPOINT_URL_S3")
        or "endpoint_url" in {*options, *options.get("client_kwargs", ())}
        or {"endpoint_url", "services"} & set(_read_aws_profile())
    )


def _has_s3_keys() -> bool:
    return bool(
        any(map(os.environ.get, _KEY_VARIABLES))
        or {"key", "profile", "anon"} & set(fsspec.config.conf.get("s3", ()))
        or "aws_access_key_id" in _read_aws_profile()
    )


def _read_aws_profile() -> Mapping[str, Any]:
    """The current profile of the files in ~/.aws. Contacts nothing."""
    try:
        from botocore.session import Session
    except ImportError:
        return {}
    session = Session()
    return session.full_config["profiles"].get(session.profile or "default", {})


def _read_s3a_settings(configuration: Any) -> dict[str, str]:
    return dict(configuration.getValByRegex(r"^fs\.s3a\..*(endpoint|access\.key)$"))
