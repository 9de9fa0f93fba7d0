"""Which codes of a label file mean unlabelled."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from swathbench.platform.errors import InputError, suggest
from swathbench.platform.labels.classes import Labels, number_classes, word_key
from swathbench.platform.labels.colours import BLACK, WHITE, colour_word

Background = int | str | Sequence[int | str]

_USUAL_FOR_IGNORED = (255, 9999, 32767, 65535)
_FAR_GAP, _FAR_RATIO = 32, 4
_NO_CLASS = re.compile(
    r"(un|not?n?)(class|label|defin|known|assign|data|annotat).*|_*background_*|bg|ignored?|void|none|null|empty"
    rf"|masked(pixels)?|(class)?0|{BLACK}"
)


def unlabelled_codes(labels: Labels, background: Background | None, names: Mapping[int, str]) -> tuple[int, ...]:
    """Resolves the `background` option. Without it that is 0 in a raster, unless the file suggests otherwise."""
    if background is not None:
        given = [background] if isinstance(background, int | str) else background
        return tuple(_code_of(value, labels, names) for value in given)
    present = np.unique(labels.codes[labels.codes >= 0]).tolist()
    has_gaps = not (labels.codes >= 0).all()
    if labels.is_drawn and has_gaps:  # whoever drew a shape with class 0 could have left it out
        zero: tuple[int, ...] = ()
    else:
        zero = (0,)
        if 0 in present:
            _refuse_doubtful_zero(labels, present, has_gaps, names)
        elif not has_gaps and WHITE in labels.legend.words.values():
            raise InputError(
                f"{labels.name} has white but no black. Set background: '{WHITE}' if white means unlabelled, "
                "or background: [] if it is a class."
            )
    refuse_far_code(labels.name, present, names, zero)
    return zero


def _code_of(value: int | str, labels: Labels, names: Mapping[int, str]) -> int:
    (code,), is_word = number_classes([str(value).strip()])
    if not is_word:
        return int(code)
    known = {text: code for texts in (names, labels.legend.words) for code, text in texts.items()}
    matching = [code for text, code in known.items() if word_key(text) == word_key(str(value))]
    if not matching:
        raise InputError(f"background: {labels.name} has no class '{value}'. {suggest(value, known)}")
    return matching[0]


def _refuse_doubtful_zero(labels: Labels, present: list[float], has_gaps: bool, names: Mapping[int, str]) -> None:
    if 0 in names and names[0] != BLACK and _means_no_class(names[0]):
        return
    others = [value for value in labels.nodata if value != 0 and not np.isnan(value)]  # xarray tags all floats with NaN
    black = [code for code in present if colour_word(labels.legend.colours.get(int(code), (1, 1, 1))) == BLACK]
    other = ""
    if labels.is_drawn:
        evidence = "covers the whole image, and has shapes of class 0"
    elif others:
        evidence = f"declares {others[0]:g} as no data, and has 0 too"
        other = f"{others[0]:.0f}" if 0 < others[0] < 2**31 else ""
    elif has_gaps:
        evidence = "has pixels that are negative or without data, and has 0 too"
    elif 0 in names and not _means_no_class(names[0]):
        evidence = f"has a class 0 called '{names[0]}'"
    elif len(black) == 1 and black[0] != 0:
        evidence, other = f"draws {black[0]:g} in black, and 0 in another colour", f"{black[0]:.0f}"
    else:
        return
    raise InputError(
        f"{labels.name} {evidence}. Set background: [{other}] if 0 is a class, "
        f"or background: [{', '.join(filter(None, ['0', other]))}] if it means unlabelled."
    )


def _means_no_class(name: str) -> bool:
    return bool(_NO_CLASS.fullmatch(word_key(name)))


def refuse_far_code(file: str, present: Sequence[float], names: Mapping[int, str], zero: tuple[int, ...]) -> None:
    """Refuses a file whose highest code may mean 'ignore'. `zero` is its background so far."""
    codes = [code for code in present if code > 0]
    if len(codes) < 2 or codes[-1] not in _USUAL_FOR_IGNORED:
        return
    top, gaps = int(codes[-1]), np.diff([0, *codes])
    if top in names and not _means_no_class(names[top]):
        return
    if gaps[-1] > max(_FAR_GAP, _FAR_RATIO * np.median(gaps[:-1])):
        raise InputError(
            f"{file} has the code {top}, far from the others, which end at {codes[-2]:g}. "
            f"Does it mean 'ignore'? If so, set background: {[*zero, top]}. "
            f"If it is a class, set background: {list(zero)}."
        )
