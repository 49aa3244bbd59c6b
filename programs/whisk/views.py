"""The design documents that OpenWhisk queries by name. CouchDB 2 runs only ECMAScript 5."""

from .web import Json

SUBJECTS, WHISKS = "nuvolaris_subjects", "nuvolaris_whisks"
ACTIVATIONS, METADATA = "nuvolaris_activations", "nuvolaris_users_metadata"

_HELPERS = {
    "summary": """
  function summary(more) {
    ["namespace", "name", "version", "publish", "annotations"].forEach(function (field) {
      more[field] = doc[field];
    });
    return more;
  }""",
    "withRoot": """
  function withRoot(value) {
    var root = doc.namespace.split("/")[0];
    emit([doc.namespace, doc.updated], value);
    if (root !== doc.namespace) emit([root, doc.updated], value);
  }""",
    "annotation": """
  function annotation(key) {
    var found = (doc.annotations || []).filter(function (each) { return each.key === key; });
    return found.length ? found[0].value : undefined;
  }""",
    "activation": """
  function activation() {
    var value = summary({activationId: doc.activationId, start: doc.start, cause: doc.cause});
    if (doc.end !== 0) {
      value.end = doc.end;
      value.duration = doc.end - doc.start;
      value.statusCode = (doc.response || {}).statusCode;
    }
    return value;
  }""",
}


def _view(applies: str, body: str, reduce: str | None = None) -> Json:
    """A map function for the documents where `applies` holds, with the helpers that it calls."""
    code = f"\n  if (!({applies})) return;\n  {body.strip()}\n"
    for name, helper in reversed(_HELPERS.items()):
        code = helper * (f"{name}(" in code) + code
    return {"map": f"function (doc) {{{code}}}"} | ({"reduce": reduce} if reduce else {})


def _design(**views: Json) -> Json:
    return {"language": "javascript", "views": views}


_IDENTITIES = """
  doc.namespaces.forEach(function (each) {
    var value = {_id: each.name + "/limits", namespace: each.name, uuid: each.uuid, key: each.key};
    emit([each.name], value);
    emit([each.uuid, each.key], value);
  });"""
_BLOCKED = """
  if (/\\/limits$/.test(doc._id)) {
    if (doc.concurrentInvocations === 0 || doc.invocationsPerMinute === 0) emit(doc._id.slice(0, -7), 1);
  } else if (doc.blocked) {
    doc.namespaces.forEach(function (each) { emit(each.name, 1); });
  }"""
_ACTION = (
    "withRoot(summary({limits: doc.limits, updated: doc.updated, exec: {binary: doc.exec.binary || false}}));"
)
_PACKAGE = """
  var binding = Object.keys(doc.binding).length ? doc.binding : false;
  emit([doc.namespace, doc.updated], summary({updated: doc.updated, binding: binding}));"""
_BY_PATH = """
  var bound = String(annotation("binding")).split("/"), path = String(annotation("path")).split("/");
  var pkg = bound[1] || (path.length === 3 && path[1]);
  emit([doc.namespace + "/" + (pkg ? pkg + "/" : "") + doc.name, doc.start], activation());"""
_IS_ACTIVATION = "doc.activationId !== undefined"
_HAS_LOGS = f'{_IS_ACTIVATION} && doc.logs && doc.logs.length && annotation("kind") !== "sequence"'
_IS_PUBLIC = "doc.binding && !Object.keys(doc.binding).length && doc.publish"
_LIVE_ONLY = 'function (doc) { return !doc._deleted && doc._id.indexOf("_design/") !== 0; }'
_FILTERS = {"snapshotFilters": {"filters": {"withoutDeletedAndDesignDocuments": _LIVE_ONLY}}}

DESIGNS: dict[str, dict[str, Json]] = {
    SUBJECTS: {
        "subjects.v2.0.0": _design(identities=_view("doc.namespaces && !doc.blocked", _IDENTITIES)),
        "namespaceThrottlings": _design(blockedNamespaces=_view("doc._id", _BLOCKED, "_sum")),
        **_FILTERS,
    },
    WHISKS: {
        "whisks.v2.1.0": _design(
            actions=_view("doc.exec", _ACTION, "_count"),
            triggers=_view(
                "doc.parameters && !doc.exec && !doc.binding",
                "withRoot(summary({updated: doc.updated}));",
                "_count",
            ),
            rules=_view("doc.trigger", "withRoot(1);", "_count"),
            packages=_view("doc.binding", _PACKAGE, "_count"),
            **{"packages-public": _view(_IS_PUBLIC, _PACKAGE, "_count")},
        ),
        **_FILTERS,
    },
    ACTIVATIONS: {
        "whisks.v2.1.0": _design(
            activations=_view(_IS_ACTIVATION, "emit([doc.namespace, doc.start], activation());", "_count")
        ),
        "whisks-filters.v2.1.1": _design(activations=_view(_IS_ACTIVATION, _BY_PATH, "_count")),
        "activations": _design(byDate=_view(_IS_ACTIVATION, "emit(doc.start, [doc._id, doc._rev]);")),
        "logCleanup": _design(byDateWithLogs=_view(_HAS_LOGS, "emit(doc.start, doc._id);")),
        **_FILTERS,
    },
}
