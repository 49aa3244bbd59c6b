"""Keeps the CRD names of a project that comes from kubebuilder.

PROJECT records a plural only where it is not the default, and kubebuilder's default is not ours for irregular
words. Ours cannot change, since it names CRDs that are in use. So the first sync of such an entry writes
kubebuilder's plural into PROJECT.
"""

import re

from kubewright.codegen.config import NOTICE
from kubewright.codegen.entries import editing, quoted
from kubewright.codegen.tree import Tree
from kubewright.model.kinds import pluralize
from kubewright.project.file import Entry, ProjectFile, read_project_file
from kubewright.project.loader import model_module, module_path


def _pairs(text: str) -> dict[str, str]:
    """From `goose:geese`; a word by itself is its own plural."""
    return {pair.partition(":")[0]: pair.rpartition(":")[2] for pair in text.split()}


# How kubebuilder's pluraliser, gobuffalo/flect 1.0, treats a kind in lower case.
_WHOLE_WORDS = _pairs(
    "alias:aliases axis:axes die:dice louse:lice ox:oxen dice lice oxen "
    "adieus bureaux curricula formulae octopi stadia"
)
_ENDINGS = _pairs(
    # Nouns that stay as they are.
    "aircraft beef bison deer equipment fish graffiti information money moose police rice salmon sheep "
    "shrimp swine trout tuna you "
    # Nouns that are irregular.
    "adieu:adieux alumna:alumnae alumnus:alumni apex:apices appendix:appendices bacillus:bacilli basis:bases "
    "buffalo:buffaloes cactus:cacti child:children coccus:cocci codex:codices corpus:corpora crisis:crises "
    "criterion:criteria differentia:differentiae ellipsis:ellipses fabliau:fabliaux focus:foci foot:feet "
    "ganglion:ganglia genesis:geneses genus:genera goose:geese helix:helices index:indices larva:larvae "
    "latex:latices lexicon:lexica locus:loci man:men minutia:minutiae mitochondrion:mitochondria mouse:mice "
    "noumenon:noumena nucleus:nuclei oasis:oases octopus:octupuses person:people phenomenon:phenomena "
    "postcava:postcavae potato:potatoes praecava:praecavae radius:radii radix:radices syllabus:syllabi "
    "taxon:taxa testis:testes thesis:theses thief:thieves tomato:tomatoes tooth:teeth topaz:topazes "
    "uva:uvae vertebra:vertebrae vertex:vertices vita:vitae vortex:vortices "
    # Nouns that are regular, although a rule below would catch them.
    "agenda:agendas bureau:bureaus curriculum:curriculums dwarf:dwarfs formula:formulas human:humans "
    "pretorium:pretoriums quota:quotas seum:seums stadium:stadiums vedalia:vedalias "
    # Rules.
    "ay:ays ey:eys oy:oys uy:uys quy:quies y:ies ch:ches sh:shes ss:sses us:uses x:xes trix:trices "
    "ez:ezzes iz:izzes tz:tzes zz:zzes ano:anos io:ios lo:los oo:oos to:tos o:oes "
    "eaf:eaves fe:ves lf:lves oaf:oaves rf:rves eau:eaux hedron:hedra "
    "bula:bulae dula:bulae lula:bulae nula:bulae vula:bulae "
    "gnosis:gnoses iasis:iases kinesis:kineses mesis:meses opsis:opses resis:reses ysis:yses"
)
_LATIN_STEMS = "ant at br cr ct d e el ent ern et gn i il im it ll o ol ot ov ser strac ter tr ul ut yl"
_ENDINGS |= {f"{stem}um": f"{stem}a" for stem in _LATIN_STEMS.split()}


def kubebuilders_plural(kind: str) -> str:
    """The longest ending that is known decides. One that is a plural already stays."""
    word = kind.lower()
    if word in _WHOLE_WORDS:
        return _WHOLE_WORDS[word]
    for start in range(len(word)):
        stem, ending = word[:start], word[start:]
        if ending in _ENDINGS:
            return stem + _ENDINGS[ending]
        if ending in _ENDINGS.values():
            return word
    return word if word.endswith("s") else word + "s"


def is_regular(kind: str, plural: str) -> bool:
    """Whether this plural goes without saying, here and in kubebuilder."""
    return plural == pluralize(kind) == kubebuilders_plural(kind)


def keep_kubebuilders_plurals(tree: Tree) -> None:
    file = read_project_file(tree.root / "PROJECT")
    file.raise_problems()
    pinned = {
        index: kubebuilders_plural(entry.kind)
        for index, entry in file.entries.items()
        if file.is_kubebuilders and not entry.core and not _has_a_plural(tree, file, entry)
    }
    if pinned:
        with editing(tree) as entries:
            for index, plural in pinned.items():
                entries.at(index)["plural"] = quoted(plural)
                tree.notes.append(f"PROJECT now says `plural: {plural}`, which is what kubebuilder calls it")


def _has_a_plural(tree: Tree, file: ProjectFile, entry: Entry) -> bool:
    """Whether the two defaults agree, PROJECT or a model names it, or ours is already in the manifests."""
    ours = pluralize(entry.kind)
    if ours == kubebuilders_plural(entry.kind):
        return True
    for version in file.versions_of(entry):
        model = module_path(tree.root, model_module(file, version))
        if version.plural or (model and re.search(rb"\bplural\s*=", model.read_bytes())):
            return True
    manifests = [path.read_bytes() for path in (tree.root / "config").rglob("*.yaml") if path.is_file()]
    return any(NOTICE.encode() in text and re.search(rf" {ours}\r?\n".encode(), text) for text in manifests)
