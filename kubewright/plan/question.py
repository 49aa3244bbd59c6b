"""What a plan is asked, and how that is put to a world."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from kubewright.client.errors import ApiError, NotFound, is_absent
from kubewright.model.base import Json
from kubewright.model.errors import InputError
from kubewright.model.kinds import Kind
from kubewright.model.objects import key_of
from kubewright.plan.applying import apply_file, is_guessed
from kubewright.plan.ledger import Ref
from kubewright.plan.world import Setup, World


@dataclass(frozen=True)
class Manifest:
    """An object to apply. It has its namespace, and `kind` has the server's plural and scope."""

    kind: Kind
    body: Json
    source: str
    """Where it comes from, for messages."""

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, key_of(self.body))


@dataclass(frozen=True)
class Question:
    """With none of `apply`, `delete` and `only`, it is what the controllers would change as things stand."""

    namespaces: Sequence[str] = ()
    """Those whose objects count, beside the cluster-scoped ones; none for all."""
    apply: Sequence[Manifest] = ()
    delete: Sequence[Ref] = ()
    only: Sequence[Ref] | None = None
    """The objects to start from."""

    @property
    def is_about_everything(self) -> bool:
        return not (self.apply or self.delete) and self.only is None


async def ask(world: World, setup: Setup, question: Question) -> None:
    """Make the changes in question, and say which objects are due for a pass."""
    await _apply_all(world, question.apply)
    for ref in question.delete:
        try:
            await _remove(world, ref)
        except ApiError as error:
            if isinstance(error, NotFound) and is_absent(error):
                raise InputError(f"{ref} does not exist") from None
            raise await _refusal(world, f"the deletion of {ref} would be refused", ref, error) from None
        world.include(ref)
    for ref in question.only or ():
        world.include(ref)
    if question.is_about_everything:
        world.include_all()
        for controller in world.controllers:
            await controller.check_standing_objects(setup.covers)


async def _apply_all(world: World, manifests: Sequence[Manifest]) -> None:
    """A webhook may refuse an object for lack of one that comes later, as in a folder."""
    refused: list[tuple[Manifest, ApiError]] = []
    for manifest in manifests:
        try:
            await _apply(world, manifest)
        except ApiError as error:
            refused.append((manifest, error))
    if refused and len(refused) == len(manifests):
        first, cause = refused[0]
        raise await _refusal(world, f"{first.source}: {first.ref} would be refused", first.ref, cause)
    if refused:
        await _apply_all(world, [manifest for manifest, _ in refused])
    for manifest, _ in refused:
        world.ledger.note(f"{manifest.ref} is refused in this order; apply it after the others.")


async def _apply(world: World, manifest: Manifest) -> None:
    ref = manifest.ref
    await world.overlay.edit(*ref, partial(apply_file, manifest.body))
    world.include(ref)
    edited = world.ledger.find(*ref)
    if (
        edited
        and edited.stored
        and edited.planned
        and is_guessed(manifest.body, edited.stored, edited.planned)
    ):
        world.ledger.note(
            f"{ref} has no record of an earlier apply, so this is planned as `kubectl replace`. "
            "`kubectl apply` would keep the fields that the file lacks."
        )


async def _remove(world: World, ref: Ref) -> None:
    """A webhook may keep one object until another, which was deleted just before, has been finalized."""
    try:
        await world.overlay.remove(*ref)
    except ApiError:
        if not any(controller.due for controller in world.controllers):
            raise
        await world.run_until_quiet()
        await world.overlay.remove(*ref)
        world.ledger.note(f"The deletion of {ref} is refused until the objects before it have gone.")


async def _refusal(world: World, what: str, ref: Ref, error: ApiError) -> InputError:
    await world.overlay.learn_secrets(ref.key[0])
    # A Secret may hold a word of the kind's group or of a field's name, which the reader needs to see.
    causes = (error.status.get("details") or {}).get("causes") or ()
    names = [
        f"{ref.kind.name}.{ref.kind.group} ",
        *(f"{cause['field']}: " for cause in causes if cause.get("field")),
    ]
    pieces = re.split(f"({'|'.join(map(re.escape, names))})", str(error))
    scrub = world.ledger.redactors[ref.key[0]].scrub
    return InputError(f"{what}: {''.join(piece if piece in names else scrub(piece) for piece in pieces)}")
