"""Gives codes to classes that a file writes as numbers or words, and matches classes between files."""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from swathbench.platform.errors import InputError
from swathbench.platform.rasters import Legend

_WHOLE_NUMBER = re.compile(r"[-+]?\d+(\.0*)?")
_SEPARATOR = r"[\s_‐-―-]+"


@dataclass(frozen=True)
class Labels:
    """What a label file says.

    Attributes:
        name: For messages.
        codes: float64 [rows, columns], NaN where the file has no data.
        legend: The names and colours that the file gives.
        nodata: The file's own no-data values.
        is_drawn: It holds shapes or regions, so pixels need no code to be unlabelled.
        class_field: The shapes' field that the classes came from.
        notes: What had to be inferred or left out.
        resample: Puts codes on the image's grid, if the file has another. It comes last, since it adds no data.
    """

    name: str
    codes: np.ndarray
    legend: Legend = field(default_factory=Legend)
    nodata: tuple[float, ...] = ()
    is_drawn: bool = False
    class_field: str | None = None
    notes: tuple[str, ...] = ()
    resample: Callable[[np.ndarray], np.ndarray] = np.asarray


def word_key(word: str) -> str:
    """What `Bare soil`, `bare_soil` and `BareSoil.` share. A separator between digits counts."""
    text = unicodedata.normalize("NFKC", word).casefold()
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf").strip().rstrip(". ")
    text = re.sub(rf"(?<=\d){_SEPARATOR}(?=\d)", "/", text)
    return re.sub(rf"(?<=\S){_SEPARATOR}(?=\w)", "", text)


def number_classes(texts: Sequence[str]) -> tuple[np.ndarray, dict[int, str]]:
    """Returns each text's code, and the words by code.

    A whole number is its own code. Words follow the highest number, or start from 1, in alphabetical order.
    """
    codes: dict[str, int] = {}
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        if _WHOLE_NUMBER.fullmatch(text):
            codes[text] = int(text.partition(".")[0])
        else:
            spellings.setdefault(word_key(text), text)
    first = max([0, *codes.values()]) + 1
    words = dict(enumerate(sorted(spellings.values(), key=str.casefold), first))
    by_key = {word_key(word): code for code, word in words.items()}
    codes |= {text: by_key[word_key(text)] for text in set(texts) - codes.keys()}
    return np.array([codes[text] for text in texts], np.float64), words


def match_classes(
    ours: Legend, our_codes: Collection[int], theirs: Legend, their_codes: Collection[int], what: str
) -> dict[int, int]:
    """Gives each code of another file the code that the same class has in the scene, or a new one.

    Classes with names match by word, and the others by code. `what` names the other file.
    """
    known = {word_key(text): code for texts in (ours.names, ours.words) for code, text in texts.items()}
    unnamed = [code for code in our_codes if code not in ours.names]
    next_code = max([0, *our_codes, *their_codes, *ours.names]) + 1
    matched = {}
    for code in their_codes:
        texts = [text for text in (theirs.words.get(code), theirs.names.get(code)) if text]
        by_word = [known[word_key(text)] for text in texts if word_key(text) in known]
        if texts and word_key(ours.names.get(code, "")) == word_key(texts[-1]):
            matched[code] = code
        elif by_word:
            matched[code] = by_word[0]
        elif code in theirs.words and unnamed:
            raise InputError(
                f"{what} has the class '{texts[0]}', but the scene's class {unnamed[0]} has no name to match it with. "
                "Name the scene's classes with class_names."
            )
        elif not texts and ours.words and code not in unnamed:
            raise InputError(
                f"{what} has the code {code}, but the scene's classes are words. Name its classes with class_names."
            )
        elif code in theirs.words or code in ours.words:
            matched[code], next_code = next_code, next_code + 1
        elif texts and code in ours.names:
            raise InputError(
                f"class {code} is '{ours.names[code]}' in the scene and '{texts[0]}' in {what}. "
                "Give both the same codes, or the same names with class_names."
            )
        else:
            matched[code] = code
    targets = list(matched.values())
    if merged := [code for code, target in matched.items() if code not in theirs.names and targets.count(target) > 1]:
        raise InputError(f"{what} numbers its classes otherwise than the scene. Name its class {merged[0]} too.")
    return matched


def recoded(codes: np.ndarray, matched: dict[int, int]) -> np.ndarray:
    """Replaces some codes with others."""
    result = codes.copy()
    for code, target in matched.items():
        if code != target:
            result[codes == code] = target
    return result
