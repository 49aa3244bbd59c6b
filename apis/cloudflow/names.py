"""The names that Cloudflow derives from an application's."""

import re
import unicodedata


def _plain(text: str, kept: str, limit: int) -> str:
    if not text.isascii():
        # One at a time: given a run of accents, normalize() sorts them in quadratic time.
        text = "".join(unicodedata.normalize("NFKD", character) for character in text)
    text = re.sub("[_]" if "." in kept else "[._]", "-", text.lower())
    return re.sub(f"[^a-z0-9{kept}]", "", text)[:limit].strip(kept)


def pod_name(text: str) -> str:
    return _plain(text, "-", 63)


def service_name(pod: str) -> str:
    return f"{pod[:55]}-service"


def topic_map_name(topic_id: str) -> str:
    return _plain(f"topic-{topic_id}", ".-", 253)


def label_value(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "-", text[:63]).strip("._-")


def check_topic_name(text: str) -> str | None:
    return None if re.fullmatch(r"[a-zA-Z0-9._-]{1,249}", text) else "must be 1-249 letters, digits and ._-"
