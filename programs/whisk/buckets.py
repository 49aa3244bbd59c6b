"""Makes the buckets and the first web page. On MinIO it also makes the users and their policies."""

import io
import json

from minio import Minio, MinioAdmin, S3Error
from minio.credentials.providers import StaticProvider

from .web import Json

_PLACEHOLDER = b"<!doctype html>\n<title>OpenServerless</title>\n<p>Nothing has been published here yet.\n"


def main(settings: Json) -> None:
    endpoint, keys = settings["endpoint"], StaticProvider(settings["user"], settings["password"])
    store, web = Minio(endpoint, credentials=keys, secure=False, region="us-east-1"), settings["web"]
    for bucket in settings["buckets"]:
        if not store.bucket_exists(bucket):
            store.make_bucket(bucket)
    if not _exists(store, web, "index.html"):
        store.put_object(web, "index.html", io.BytesIO(_PLACEHOLDER), len(_PLACEHOLDER), "text/html")
    if "users" in settings:
        # Without ListBucket, a missing page would be a 403, and the web server could not fall back.
        public = [_allow("s3:GetObject", f"{web}/*"), _allow("s3:ListBucket", web)]
        store.set_bucket_policy(
            web, json.dumps(_policy([each | {"Principal": {"AWS": ["*"]}} for each in public]))
        )
        _set_users(MinioAdmin(endpoint=endpoint, credentials=keys, secure=False), settings)
    print(f"the buckets {', '.join(settings['buckets'])} are set up")


def _exists(store: Minio, bucket: str, name: str) -> bool:
    try:
        store.stat_object(bucket, name)
    except S3Error as error:
        if error.code != "NoSuchKey":
            raise
        return False
    return True


def _allow(action: str, resource: str) -> Json:
    return {"Effect": "Allow", "Action": [action], "Resource": [f"arn:aws:s3:::{resource}"]}


def _policy(statements: list[Json]) -> Json:
    return {"Version": "2012-10-17", "Statement": statements}


def _set_users(admin: MinioAdmin, settings: Json) -> None:
    for user in settings["users"]:
        policy = f"{user['name']}_rw_policy"
        admin.policy_add(
            policy, policy=_policy([_allow("s3:*", f"{bucket}/*") for bucket in user["buckets"]])
        )
        admin.user_add(user["name"], user["password"])
        admin.policy_set(policy, user=user["name"])
    for name in json.loads(admin.user_list()).keys() & settings["former_users"]:
        admin.user_remove(name)
