"""The CRDs that a git commit holds. Nothing is checked out, and none of its code runs."""

import os
import subprocess
from pathlib import Path, PurePosixPath

from kubewright.cli.against.baseline import Baseline
from kubewright.cli.dev.crds import check_crd
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.text.yamlio import decode_text, load_documents, load_objects

_BASES = "config/crd/bases"
# A hook is given these, and with them git takes whatever folder it runs in for the top of the work tree.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE")


def read_commit(root: Path, project_name: str, ref: str) -> Baseline:
    commit = _Commit(root, ref)
    baseline = Baseline(ref)
    folder = commit.project_folder(project_name)
    if folder is None:
        baseline.notes.append(f"the project did not exist at {ref}")
        return baseline
    for path in commit.files:
        if path.is_relative_to(folder / _BASES) and path.suffix in (".yaml", ".yml", ".json"):
            baseline.crds += commit.crds_in(path)
    if not baseline.crds:
        if _git(root, "check-ignore", "--quiet", f"{_BASES}/any.yaml").returncode == 0:
            raise InputError(
                f"--against {ref}: git ignores {_BASES}, so no commit has CRDs to compare with; "
                "commit that folder, or use --against cluster"
            )
        if commit.defines_kinds(folder):
            raise InputError(
                f"--against {ref}: its PROJECT defines kinds, but has no CRD in {folder / _BASES}; "
                "commit that folder and compare with a later commit, or use --against cluster"
            )
        baseline.notes.append(f"{ref} has no CRD in {folder / _BASES}")
    return baseline


def _git(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    try:
        return subprocess.run(
            ["git", *arguments], cwd=root, env=environment, capture_output=True, check=False
        )
    except OSError as error:
        raise InputError(f"--against: cannot run git: {error.strerror}; is it installed?") from None


class _Commit:
    """One commit of the repository around a project. Paths start at the top of the repository."""

    def __init__(self, root: Path, ref: str) -> None:
        self._root, self._ref = root, ref
        self._top = Path(self._ask("rev-parse", "--show-toplevel"))
        self._folder = PurePosixPath(self._ask("rev-parse", "--show-prefix"))
        self._id = self._resolve()
        names = self._ask("ls-tree", "-r", "-z", "--name-only", "--full-tree", self._id)
        self.files = [PurePosixPath(name) for name in names.split("\0") if name]

    def _output(self, *arguments: str) -> bytes:
        done = _git(self._root, *arguments)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise InputError(f"--against {self._ref}: git failed in {self._root}: {cause}")
        return done.stdout

    def _ask(self, *arguments: str) -> str:
        return os.fsdecode(self._output(*arguments)).removesuffix("\n")

    def _resolve(self) -> str:
        found = _git(
            self._root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{self._ref}^{{commit}}"
        )
        if found.returncode == 0:
            return found.stdout.decode().strip()
        advice = "name a branch, tag or commit, or say `--against cluster`"
        if self._ask("rev-parse", "--is-shallow-repository") == "true":
            advice = "this clone is shallow, and `git fetch --unshallow --tags` brings the rest"
        raise InputError(f"--against {self._ref}: git knows no such commit; {advice}")

    def _text(self, path: PurePosixPath) -> str:
        return decode_text(self._output("cat-file", "blob", f"{self._id}:{path}"), f"{self._ref}:{path}")

    def project_folder(self, name: str) -> PurePosixPath | None:
        """Where the project was: where it is, or else where one of its name has gone from."""
        marks = (self._folder / "PROJECT", self._folder / _BASES)
        if any(path.is_relative_to(mark) for path in self.files for mark in marks):
            return self._folder
        for path in self.files:
            has_gone = path.name == "PROJECT" and not (self._top / path).exists()
            if has_gone and self._project_file(path).get("projectName") == name:
                return path.parent
        return None

    def defines_kinds(self, folder: PurePosixPath) -> bool:
        entries = self._project_file(folder / "PROJECT").get("resources")
        return isinstance(entries, list) and any(isinstance(each, dict) and "api" in each for each in entries)

    def _project_file(self, path: PurePosixPath) -> Json:
        try:
            documents = load_documents(self._text(path), str(path))
        except InputError:
            return {}  # none, or some other file of that name
        return next((each.value for each in documents if isinstance(each.value, dict)), {})

    def crds_in(self, path: PurePosixPath) -> list[Json]:
        source = f"{self._ref}:{path}"
        objects = [obj for obj, _ in load_objects(self._text(path), source)]
        crds = [check_crd(obj, source) for obj in objects if obj["kind"] == "CustomResourceDefinition"]
        for crd in crds:
            _require(crd["spec"], ("group", "names", "scope"), f"{source}: spec")
            _require(crd["spec"]["names"], ("kind", "plural"), f"{source}: spec.names")
            for index, version in enumerate(crd["spec"]["versions"]):
                _require(
                    version, ("name", "served", "storage", "schema"), f"{source}: spec.versions[{index}]"
                )
        return crds


def _require(section: object, keys: tuple[str, ...], where: str) -> None:
    for key in keys:
        if not isinstance(section, dict) or section.get(key) is None:
            raise InputError(f"{where}.{key} is missing")
